/* The standard types, and assumptions about the CPU. */
#ifndef W2V_PLATFORM_H
#define W2V_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "word keys and vector files assume a little-endian machine"
#endif

#define W2V_CACHE_LINE 64

#endif
