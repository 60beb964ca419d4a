/* Status codes. The Cython layer converts each failure to an exception. */
#ifndef W2V_STATUS_H
#define W2V_STATUS_H

#include "core/platform.h"

typedef enum {
    W2V_OK = 0,
    W2V_NO_MEMORY,
    W2V_TOO_MANY_WORDS,
    W2V_INVALID_WORD,
    W2V_READ_FAILED, /* errno is set */
} w2v_status;

#endif
