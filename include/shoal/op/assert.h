// `assert` for a user's kernel. On a CPU, the C library's would end the process, and this the call.
#pragma once

#include "shoal/core/config.h"

#ifndef SHOAL_ON_GPU
#include <stdexcept>
#undef assert
#define assert(...) \
  ((__VA_ARGS__) ? void() : throw std::logic_error("the assertion " #__VA_ARGS__ " failed"))
#elif defined(__HIP__) && !defined(assert)
#define assert(...) ((__VA_ARGS__) ? void() : __builtin_trap())
#endif
