// Failures: a small code that maps onto gRPC's, and one line of text in a buffer that the caller owns.
#ifndef GS_BASE_STATUS_H
#define GS_BASE_STATUS_H

typedef enum gs_status {
  GS_OK = 0,
  GS_CANCELLED = 1,
  GS_INVALID_ARGUMENT = 3,
  GS_DEADLINE_EXCEEDED = 4,
  GS_NOT_FOUND = 5,
  GS_ALREADY_EXISTS = 6,
  GS_PERMISSION_DENIED = 7,
  GS_RESOURCE_EXHAUSTED = 8,
  GS_FAILED_PRECONDITION = 9,
  GS_ABORTED = 10,
  GS_OUT_OF_RANGE = 11,
  GS_UNIMPLEMENTED = 12,
  GS_INTERNAL = 13,
  GS_UNAVAILABLE = 14,
  GS_UNAUTHENTICATED = 16,
} gs_status;

// The message may quote names from a model, so whoever shows it escapes it.
typedef struct gs_error {
  char message[1024];
} gs_error;

#define GS_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define GS_COUNT(array) (sizeof(array) / sizeof *(array))
#define GS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))  // as qsort wants

// Returns from the calling function unless `call` gives GS_OK.
#define GS_TRY(call)                        \
  do {                                      \
    gs_status gs_tried = (call);            \
    if (gs_tried != GS_OK) return gs_tried; \
  } while (0)

void gs_error_set(gs_error *err, const char *format, ...) GS_PRINTF(2, 3);

// Puts "CONTEXT: " before the message.
void gs_error_prefix(gs_error *err, const char *format, ...) GS_PRINTF(2, 3);

// Macros, so that the compiler and the analyser see which status comes back.
#define gs_fail(err, status, ...) (gs_error_set((err), __VA_ARGS__), (gs_status)(status))
#define gs_out_of_memory(err) gs_fail((err), GS_RESOURCE_EXHAUSTED, "out of memory")

#endif
