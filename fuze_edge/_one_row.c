/* Policy.predict and Policy.step for one ready row.
 *
 * On a small network, crossing from Python through cffi takes twice as long as the arithmetic. This
 * module crosses once. It holds none of the core's code, only pointers to it that cffi hands over,
 * and answers None for whatever is not plainly right, so that every check and message stays in
 * Python. It keeps the GIL while the core runs.
 */
#include <Python.h>
#include <string.h>

#include "fuze.h"

typedef struct {
    PyObject base;
    fuze_policy_t *policy;
    fuze_status_t (*predict)(fuze_policy_t *, const float *, float *);
    fuze_status_t (*step)(fuze_policy_t *, const float *, const float *, const uint8_t *, float *);
    Py_buffer observation, target, action; /* float32 arrays of Python's */
    PyObject *copy_action[2];              /* as a row, and as a matrix of one row */
    PyObject *is_busy;
} one_row_t;

/* Fills `row` from float32 or float64 of its length. Returns the source's rank, 1 or 2, or 0. */
static int read_row(PyObject *source, const Py_buffer *row) {
    Py_ssize_t count = row->len / (Py_ssize_t)sizeof(float);
    Py_buffer view;
    if (!PyObject_CheckBuffer(source))
        return 0;
    if (PyObject_GetBuffer(source, &view, PyBUF_ND | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return 0;
    }
    int rank = view.ndim;
    if (!(rank == 1 || (rank == 2 && view.shape[0] == 1)) || view.shape[rank - 1] != count) {
        rank = 0;
    } else if (view.format[0] == 'f' && !view.format[1]) {
        memcpy(row->buf, view.buf, (size_t)row->len);
    } else if (view.format[0] == 'd' && !view.format[1]) {
        for (Py_ssize_t i = 0; i < count; i++) {
            double value;
            memcpy(&value, (const char *)view.buf + i * (Py_ssize_t)sizeof value, sizeof value);
            ((float *)row->buf)[i] = (float)value;
        }
    } else {
        rank = 0;
    }
    PyBuffer_Release(&view);
    return rank;
}

/* `target` is NULL to predict, and None for a step without one. */
static PyObject *run(one_row_t *self, PyObject *observation, PyObject *target) {
    PyObject *busy = PyObject_CallNoArgs(self->is_busy);
    if (!busy)
        return NULL;
    int rank = busy == Py_False ? read_row(observation, &self->observation) : 0;
    Py_DECREF(busy);
    bool taught = target && target != Py_None;
    if (!rank || (taught && !read_row(target, &self->target)))
        Py_RETURN_NONE;
    const float *in = self->observation.buf;
    float *out = self->action.buf;
    if (target ? self->step(self->policy, in, taught ? self->target.buf : NULL, NULL, out)
               : self->predict(self->policy, in, out))
        Py_RETURN_NONE;
    return PyObject_CallNoArgs(self->copy_action[rank - 1]);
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
    one_row_t *self = (one_row_t *)PyType_GenericAlloc(type, 0);
    unsigned long long policy, predict_address, step_address;
    PyObject *copies[2], *is_busy;
    if (!self || !PyArg_ParseTuple(arguments, "KKKw*w*w*OOO", &policy, &predict_address,
                                   &step_address, &self->observation, &self->target, &self->action,
                                   &copies[0], &copies[1], &is_busy)) {
        Py_XDECREF((PyObject *)self);
        return NULL;
    }
    self->policy = (fuze_policy_t *)(uintptr_t)policy;
    self->predict = (__typeof__(self->predict))(uintptr_t)predict_address;
    self->step = (__typeof__(self->step))(uintptr_t)step_address;
    self->copy_action[0] = Py_NewRef(copies[0]);
    self->copy_action[1] = Py_NewRef(copies[1]);
    self->is_busy = Py_NewRef(is_busy);
    return (PyObject *)self;
}

static void destroy(PyObject *object) {
    one_row_t *self = (one_row_t *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyBuffer_Release(&self->observation);
    PyBuffer_Release(&self->target);
    PyBuffer_Release(&self->action);
    Py_XDECREF(self->copy_action[0]);
    Py_XDECREF(self->copy_action[1]);
    Py_XDECREF(self->is_busy);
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
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    if (module && (!type || PyModule_AddType(module, (PyTypeObject *)type) < 0))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
