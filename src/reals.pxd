# Arrays whose precision is known only at run time: a pointer, and an item size of 4 or 8.

cdef inline double read(const void* array, Py_ssize_t i, int itemsize) noexcept nogil:
    return (<const float*>array)[i] if itemsize == 4 else (<const double*>array)[i]


cdef inline void write(void* array, Py_ssize_t i, int itemsize, double value) noexcept nogil:
    if itemsize == 4:
        (<float*>array)[i] = <float>value
    else:
        (<double*>array)[i] = value
