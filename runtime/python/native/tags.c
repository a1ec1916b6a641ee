// A storage's attribute is a tag, or, where several variables lie in one block, a dict of them by offset.
#include "python/native/tags.h"

#include <math.h>

static PyObject *tensor_type, *no_dispatch, *untyped_storage, *plain_types, *make_dense;
static PyObject *dispatch_name, *dict_name, *tag_name, *offset_name, *is_nested_name, *is_cpu_name,
    *is_complex_name;

bool gs_tags_start(PyObject *type, PyObject *dense) {
  return tensor_type ||
         ((make_dense = Py_NewRef(dense)) && (is_complex_name = PyUnicode_InternFromString("is_complex")) &&
          (dispatch_name = PyUnicode_InternFromString("__torch_dispatch__")) &&
          (dict_name = PyUnicode_InternFromString("__dict__")) &&
          (tag_name = PyUnicode_InternFromString("_graphstep")) &&
          (offset_name = PyUnicode_InternFromString("storage_offset")) &&
          (is_nested_name = PyUnicode_InternFromString("is_nested")) &&
          (is_cpu_name = PyUnicode_InternFromString("is_cpu")) &&
          (no_dispatch = PyObject_GetAttr(type, dispatch_name)) &&
          (untyped_storage = PyObject_GetAttrString(type, "untyped_storage")) &&
          (plain_types = PyDict_New()) && (tensor_type = Py_NewRef(type)));
}

static bool is_tensor(PyObject *thing) {
  return tensor_type && PyObject_TypeCheck(thing, (PyTypeObject *)tensor_type);
}

static bool attribute_is(PyObject *thing, PyObject *name, PyObject *wanted) {
  PyObject *value = PyObject_GetAttr(thing, name);
  Py_XDECREF(value);
  return value == wanted;
}

// A subclass that does its own dispatch may have no elements of its own.
static bool is_plain(PyObject *type) {
  if (type == tensor_type) return true;
  PyObject *answer = PyDict_GetItem(plain_types, type);
  if (!answer)
    PyDict_SetItem(plain_types, type,
                   answer = attribute_is(type, dispatch_name, no_dispatch) ? Py_True : Py_False);
  return answer == Py_True;
}

// A new reference, or NULL.
static PyObject *storage_of(PyObject *tensor) {
  if (!is_tensor(tensor) || PyErr_Occurred() || !is_plain((PyObject *)Py_TYPE(tensor)) ||
      !attribute_is(tensor, is_nested_name, Py_False))
    return NULL;
  PyObject *storage = PyObject_CallFunctionObjArgs(untyped_storage, tensor, NULL);
  if (!storage && PyErr_ExceptionMatches(PyExc_RuntimeError)) PyErr_Clear();  // it is sparse, or inside vmap
  return storage;
}

// Gives a new reference to the plain tensor that has its elements, with that one's storage; or NULL.
static PyObject *open_tensor(PyObject *tensor, PyObject **out_storage) {
  *out_storage = NULL;
  if (!is_tensor(tensor) || PyErr_Occurred()) return NULL;
  PyObject *is_complex =
      (*out_storage = storage_of(tensor)) ? PyObject_CallMethodObjArgs(tensor, is_complex_name, NULL) : NULL;
  Py_XDECREF(is_complex);
  if (is_complex == Py_False) return Py_NewRef(tensor);
  Py_CLEAR(*out_storage);
  PyObject *dense = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(make_dense, tensor, NULL);
  if (dense && !(*out_storage = storage_of(dense))) Py_CLEAR(dense);
  return dense;
}

// Where a tensor's tag is kept. All are new references, or NULL.
typedef struct pocket {
  PyObject *dense, *dict, *key;
} pocket;

static void close_pocket(pocket p) {
  Py_XDECREF(p.dense);
  Py_XDECREF(p.dict);
  Py_XDECREF(p.key);
}

static pocket open_pocket(PyObject *tensor) {
  PyObject *storage, *dense = open_tensor(tensor, &storage),
                     *attributes = dense ? PyObject_GetAttr(storage, dict_name) : NULL;
  Py_XDECREF(storage);
  if (!attributes) return (pocket){.dense = dense};
  PyObject *parts = PyDict_GetItem(attributes, tag_name);
  if (!parts || !PyDict_CheckExact(parts)) return (pocket){dense, attributes, Py_NewRef(tag_name)};
  pocket part = {dense, Py_NewRef(parts), PyObject_CallMethodObjArgs(dense, offset_name, NULL)};
  Py_DECREF(attributes);
  return part;
}

static gs_tag tag_in(pocket p, gs_tag floor) {
  PyObject *number = p.key ? PyDict_GetItem(p.dict, p.key) : NULL;
  gs_tag tag = number ? PyLong_AsUnsignedLongLong(number) : 0;
  return tag > floor ? tag : 0;
}

static void append_tag(PyObject *list, gs_tag tag) {
  PyObject *number = PyLong_FromUnsignedLongLong(tag);
  if (number) PyList_Append(list, number);
  Py_XDECREF(number);
}

PyObject *gs_storage_of(PyObject *module, PyObject *tensor) {
  (void)module;
  PyObject *storage;
  Py_XDECREF(open_tensor(tensor, &storage));
  return storage || PyErr_Occurred() ? storage : Py_NewRef(Py_None);
}

PyObject *gs_is_finite(PyObject *module, PyObject *tensor) {
  (void)module;
  PyObject *storage, *dense = open_tensor(tensor, &storage);
  gs_host_tensor elements;
  bool is_bad = dense && attribute_is(dense, is_cpu_name, Py_True) && gs_describe(dense, &elements) &&
                elements.dtype && gs_dtype_is_float(elements.dtype) && !gs_host_tensor_is_finite(&elements);
  Py_XDECREF(storage);
  Py_XDECREF(dense);
  return PyErr_Occurred() ? NULL : PyBool_FromLong(!is_bad);
}

PyObject *gs_tag_of(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *tensor;
  unsigned long long floor;
  if (!PyArg_ParseTuple(args, "OK", &tensor, &floor)) return NULL;
  pocket p = open_pocket(tensor);
  gs_tag tag = tag_in(p, floor);
  close_pocket(p);
  return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLongLong(tag);
}

typedef struct gathering {
  PyObject *tags, *operands;
  gs_tag floor;
  bool is_any_known;
  PyObject *literal;  // borrowed: the first number, or one that is not finite
  Py_ssize_t literal_place;
} gathering;

static void gather_from(gathering *g, PyObject *thing, int depth) {
  if (is_tensor(thing)) {
    pocket p = open_pocket(thing);
    gs_tag tag = tag_in(p, g->floor);
    g->is_any_known |= tag && tag < GS_BLANK;
    append_tag(g->tags, tag);
    PyList_Append(g->operands, p.key ? p.dense : Py_None);
    close_pocket(p);
  } else if (PyFloat_CheckExact(thing) || PyLong_CheckExact(thing)) {
    if (!g->literal || (PyFloat_CheckExact(thing) && !isfinite(PyFloat_AsDouble(thing))))
      g->literal = thing, g->literal_place = PyList_Size(g->tags);
  } else if (depth && PyTuple_CheckExact(thing)) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(thing); i++) gather_from(g, PyTuple_GetItem(thing, i), depth - 1);
  } else if (depth && PyList_CheckExact(thing)) {
    for (Py_ssize_t i = 0; i < PyList_Size(thing); i++) gather_from(g, PyList_GetItem(thing, i), depth - 1);
  }
}

PyObject *gs_gather(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *arguments;
  unsigned long long floor;
  if (!PyArg_ParseTuple(args, "OK", &arguments, &floor)) return NULL;
  gathering g = {PyList_New(0), PyList_New(0), .floor = floor};
  if (g.tags && g.operands) gather_from(&g, arguments, 2);
  PyObject *all =
      PyErr_Occurred() ? NULL
      : g.literal ? Py_BuildValue("OO(nO)i", g.tags, g.operands, g.literal_place, g.literal, g.is_any_known)
                  : Py_BuildValue("OOOi", g.tags, g.operands, Py_None, g.is_any_known);
  Py_XDECREF(g.tags);
  Py_XDECREF(g.operands);
  return all;
}

PyObject *gs_label(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *results, *overwritten;
  unsigned long long first_tag, floor;
  if (!PyArg_ParseTuple(args, "O!KK", &PyList_Type, &results, &first_tag, &floor) ||
      !(overwritten = PyList_New(0)))
    return NULL;
  bool is_on_cpu = true;
  for (Py_ssize_t i = 0; i < PyList_Size(results) && !PyErr_Occurred(); i++) {
    PyObject *result = PyList_GetItem(results, i);
    pocket p = open_pocket(result);
    append_tag(overwritten, tag_in(p, floor));
    PyObject *tag = p.key && first_tag ? PyLong_FromUnsignedLongLong(first_tag + 2 * (gs_tag)i) : NULL;
    if (tag) PyDict_SetItem(p.dict, p.key, tag);
    Py_XDECREF(tag);
    if (p.key) is_on_cpu &= attribute_is(p.dense, is_cpu_name, Py_True);
    PyList_SetItem(results, i, Py_NewRef(p.key ? p.dense : Py_None));
    close_pocket(p);
  }
  PyObject *both = PyErr_Occurred() ? NULL : Py_BuildValue("Oi", overwritten, is_on_cpu);
  Py_DECREF(overwritten);
  return both;
}
