# Status codes from C, as exceptions.

from cpython.exc cimport PyErr_SetFromErrno


cdef extern from "core/status.h":
    ctypedef enum w2v_status:
        W2V_OK
        W2V_NO_MEMORY
        W2V_TOO_MANY_WORDS
        W2V_INVALID_WORD


cdef inline int raise_status(w2v_status status) except -1 with gil:
    if status == W2V_NO_MEMORY:
        raise MemoryError
    if status == W2V_TOO_MANY_WORDS:
        raise OverflowError("more than 2,147,483,647 distinct words")
    if status == W2V_INVALID_WORD:
        raise ValueError("expected newline-terminated words of 1 to 1,000 bytes")
    PyErr_SetFromErrno(OSError)


cdef inline int check_status(w2v_status status) except -1 nogil:
    return raise_status(status) if status else 0
