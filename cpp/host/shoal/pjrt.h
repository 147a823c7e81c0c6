/* Shoal for hosts that have no Python. Link with libshoal.so. */
#ifndef SHOAL_PJRT_H_
#define SHOAL_PJRT_H_

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef __cplusplus
extern "C" {
#endif

struct PJRT_Api; /* NOLINT(readability-identifier-naming) */

/* Registers all of Shoal's handlers with a GPU plugin. Call it before compiling a program that
 * names them. Calling it again does no harm.
 *
 * `api` is what the plugin's GetPjrtApi returned, and `platform` says whose plugin that is: "cuda"
 * or "rocm". No GPU is touched until a program runs.
 *
 * Returns 0 on success. Otherwise it writes the reason to `error`, cut to `error_size` bytes with
 * the terminator. `error` may be null. */
int shoal_register_handlers(const struct PJRT_Api* api, const char* platform, char* error,
                            size_t error_size);

#ifdef __cplusplus
}
#endif

#endif
