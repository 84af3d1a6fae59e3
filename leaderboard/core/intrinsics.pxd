# Declarations of what the compiler and CPython provide, and Cython does not name.
cdef extern from "Python.h":
    void prefetch_line "__builtin_prefetch" (const void *address) noexcept
    long long swap_bytes "__builtin_bswap64" (long long word) noexcept
    Py_hash_t hash_bytes "PyHash_GetFuncDef()->hash" (const void *address, Py_ssize_t length) noexcept
    void *list_item "PyList_GET_ITEM" (object items, Py_ssize_t place) noexcept
