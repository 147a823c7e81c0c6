"""A compiler from one item's StableHLO to the C++ of a kernel. See `ir` for its representation.

The passes, in order:

- `read` inlines calls, and gives array form.
- `prune` removes what is not needed. It runs again after each pass that leaves some.
- `recompute` and `loops` spare loops some memory and some work.
- `expand` gives scalar form, by the `rules`, with small arrays unrolled and large ones in loops.
  With `group_schedule`, the lanes of a group share each array.
- `contract` makes fused multiply-adds.
- `sink` moves solvers into the branches that need them.
- `divisions` groups those that can overlap, on a GPU.
- `vectorise` puts an item in each lane, on a CPU, or keeps a GPU's groups in step.
- `memory` places the buffers.
- `printer` writes the function of one item, and `drivers` the loop over the batch.
"""
