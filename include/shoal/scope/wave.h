// A wave is the lanes that a GPU runs in step: a warp, to NVIDIA. This is the only interface to
// them that knows a vendor. An implementation defines SHOAL_KERNEL(threads), which may also be
// given the number of blocks that share a multiprocessor, and in shoal::wave:
//
//   kWidth                           lanes in a wave, 32 or 64
//   lane()                           this thread's lane
//   index<waves_per_block>()         this wave's number in the grid
//   shared_memory<T, waves>()        a T in shared memory that is this wave's alone
//   sync()                           a barrier that also orders the wave's shared memory
//   shuffle(word, source, width)     `word` of lane `source % width` among each `width` lanes
//   shuffle_xor(word, mask)          `word` of lane `lane() ^ mask`
//   sync_group(width)                as sync(), among each `width` lanes alone
//   shuffle_xor_in_group(word, mask, width)
//                                    as shuffle_xor, among each `width` lanes alone
//   any(condition)                   whether it holds in some lane
//   reduce_max(word)                 the wave's largest word
//   start_copy(shared, global)       begins to copy an aligned object of 4, 8 or 16 bytes
//   prefetch(global)                 may bring a line of 128 bytes into the cache
//   finish_copies()                  waits for the whole wave's copies, and syncs
//
// and in shoal::block, for kernels whose waves work together:
//
//   thread(), index(), count()       this thread's number in its block, the block's, and how many
//   sync()                           a barrier that also orders the block's memory
//   shared_memory<T>()               the block's T in shared memory
//   dynamic_memory()                 the shared memory that the launch asked for
//
// Every lane of a wave, or thread of a block, must reach each call that involves the others.
#pragma once

#ifdef __CUDACC__
#include "shoal/scope/wave_cuda.h"
#elif defined(__HIP__)
#include "shoal/scope/wave_hip.h"
#elif defined(SHOAL_WAVE_HEADER)
#include SHOAL_WAVE_HEADER
#else
#error "GPU kernels need a GPU compiler, or SHOAL_WAVE_HEADER naming an implementation of waves"
#endif
