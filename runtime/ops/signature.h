// What a node may say to its operator. A kernel reads the attributes that it knows and would pass over any
// other, so every node is checked against its row's signature before it runs. Any thread may call these.
//
// A signature is a list of formal parameters, with a space between them, each NAME[@FIRST][<END][!|-]:TYPE.
//
//   @13, <18   it exists from opset 13 on, or before opset 18. A name that changes form is listed again.
//   !          it is required
//   -          it is not supported: it must be left out, or be 0, or be the first of its choices
//   TYPE       int, ints, float, floats, string, strings, tensor, graph or type, for an attribute;
//              "none|sum|mean" for a string that is one of those, where the first is the default;
//              in1 or out1 for that input or output. Only those that the row's counts leave open are listed.
//
// So ReduceSum's is "axes<13:ints axes@13:in1 keepdims:int noop_with_empty_axes@13:int".
#ifndef GS_OPS_SIGNATURE_H
#define GS_OPS_SIGNATURE_H

#include "ops/op.h"

// Its strings point into the signature, and do not end with NUL.
typedef struct gs_formal {
  const char *name, *type;
  int name_length, type_length;
  int since, until;  // opsets, both included
  bool is_required, is_unsupported;
  enum { GS_AS_ATTRIBUTE, GS_AS_INPUT, GS_AS_OUTPUT } role;
  size_t index;  // of an input or output
} gs_formal;

// Reads one parameter and moves `*signature` past it. False at the end.
bool gs_signature_next(const char **signature, gs_formal *out_formal);

static inline bool gs_formal_exists_in(const gs_formal *formal, int opset) {
  return opset >= formal->since && opset <= formal->until;
}

// The place of `value` among the choices of the row's attribute in that opset, or -1.
int gs_signature_choice(const gs_op *op, int opset, const char *attribute, const char *value);

// Fails with a message that names the attribute, input or output, and not the node. An eager call may give a
// list of one number for a number, and the reverse. A host's operator has no signature, and takes anything.
gs_status gs_signature_check(const gs_op *op, const gs_node *node, bool is_eager, gs_error *err);

#endif
