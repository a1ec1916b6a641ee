// Prints a tensor's values for people, laid out as numpy does.
#ifndef GS_CMD_CLIENT_VALUES_H
#define GS_CMD_CLIENT_VALUES_H

#include "tensor/tensor.h"

// Where an axis of `whole` is longer than that of `shown`, the tensor has only its two ends.
void gs_show_values(const gs_tensor *shown, const gs_shape *whole);

#endif
