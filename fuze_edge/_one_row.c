/* Policy.predict and Policy.step for one ready row.
 *
 * On a small network, crossing from Python through cffi takes twice as long as the arithmetic. This
 * module crosses once. It holds none of the core's code, only pointers to it that cffi hands over,
 * and answers None for whatever is not plainly right, so that every check and message stays in
 * Python. It keeps the GIL while the core runs.
 */
#include <Python.h>
#include <numpy/arrayobject.h>

#include "fuze.h"

typedef struct {
    PyObject base;
    fuze_policy_t *policy;
    fuze_status_t (*predict)(fuze_policy_t *, const float *, float *);
    fuze_status_t (*step)(fuze_policy_t *, const float *, const float *, const uint8_t *, float *);
    Py_ssize_t observations, actions;
    float *narrowed; /* room for an observation and a target that came as float64 */
    PyObject *is_busy;
} one_row_t;

/* The floats of a contiguous float32 or float64 array of shape (count,) or (1, count), or NULL. */
static const float *read_row(PyObject *source, Py_ssize_t count, float *spare) {
    PyArrayObject *array = (PyArrayObject *)source;
    if (!PyArray_CheckExact(source) || !PyArray_ISCARRAY_RO(array))
        return NULL;
    int rank = PyArray_NDIM(array);
    const npy_intp *shape = PyArray_DIMS(array);
    if (!(rank == 1 || (rank == 2 && shape[0] == 1)) || shape[rank - 1] != count)
        return NULL;
    if (PyArray_TYPE(array) != NPY_FLOAT64)
        return PyArray_TYPE(array) == NPY_FLOAT32 ? PyArray_DATA(array) : NULL;
    const double *values = PyArray_DATA(array);
    for (Py_ssize_t i = 0; i < count; i++)
        spare[i] = (float)values[i];
    return spare;
}

/* `target` is NULL to predict, and None for a step without one. */
static PyObject *run(one_row_t *self, PyObject *observation, PyObject *target) {
    PyObject *busy = PyObject_CallNoArgs(self->is_busy);
    if (!busy)
        return NULL;
    const float *in =
        busy == Py_False ? read_row(observation, self->observations, self->narrowed) : NULL;
    Py_DECREF(busy);
    const float *wanted = NULL;
    if (!in || (target && target != Py_None &&
                !(wanted = read_row(target, self->actions, self->narrowed + self->observations))))
        Py_RETURN_NONE;

    int rank = PyArray_NDIM((PyArrayObject *)observation);
    npy_intp shape[2] = {1, self->actions};
    PyObject *action = PyArray_SimpleNew(rank, shape + 2 - rank, NPY_FLOAT32);
    if (!action)
        return NULL;
    float *out = PyArray_DATA((PyArrayObject *)action);
    fuze_status_t status = target ? self->step(self->policy, in, wanted, NULL, out)
                                  : self->predict(self->policy, in, out);
    if (status == FUZE_OK)
        return action;
    Py_DECREF(action);
    Py_RETURN_NONE;
}

static PyObject *predict(PyObject *self, PyObject *observation) {
    return run((one_row_t *)self, observation, NULL);
}

static PyObject *step(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "step takes an observation and a target");
    return run((one_row_t *)self, arguments[0], arguments[1]);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    unsigned long long policy, predict_address, step_address;
    Py_ssize_t observations, actions;
    PyObject *is_busy;
    if (!PyArg_ParseTuple(arguments, "KKKnnO", &policy, &predict_address, &step_address,
                          &observations, &actions, &is_busy))
        return NULL;
    one_row_t *self = (one_row_t *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->policy = (fuze_policy_t *)(uintptr_t)policy;
    self->predict = (__typeof__(self->predict))(uintptr_t)predict_address;
    self->step = (__typeof__(self->step))(uintptr_t)step_address;
    self->observations = observations;
    self->actions = actions;
    self->is_busy = Py_NewRef(is_busy);
    self->narrowed = PyMem_Calloc((size_t)(observations + actions), sizeof(float));
    if (self->narrowed)
        return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return PyErr_NoMemory();
}

static void destroy(PyObject *object) {
    one_row_t *self = (one_row_t *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyMem_Free(self->narrowed);
    Py_DECREF(self->is_busy);
    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef methods[] = {
    {"predict", predict, METH_O, NULL},
    {"step", (PyCFunction)(void (*)(void))step, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},
    {0, NULL},
};

static PyType_Spec spec = {"fuze_edge._one_row.OneRow", sizeof(one_row_t), 0, Py_TPFLAGS_DEFAULT,
                           slots};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "fuze_edge._one_row",
                                 .m_size = -1};

PyMODINIT_FUNC PyInit__one_row(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    if (module && (!type || PyModule_AddType(module, (PyTypeObject *)type) < 0))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
