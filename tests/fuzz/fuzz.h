// What the fuzzers share. Each runs in a folder of its own, which holds its fixtures.
#ifndef GS_FUZZ_FUZZ_H
#define GS_FUZZ_FUZZ_H

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>
#include <stdint.h>

// libFuzzer calls the first three, and provides the last.
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

// Makes the file hold just these bytes, and gives its name back.
const char *fuzz_write(const char *name, const uint8_t *data, size_t size);

// For LLVMFuzzerCustomMutator, where the input is a message of this type. Most of the time it changes, adds,
// repeats or drops one field and mends the lengths around it, so that the input gets past the parser.
size_t fuzz_mutate_message(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size,
                           size_t max_size, unsigned seed);

#endif
