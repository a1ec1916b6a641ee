// A tensor on its way from the server. Only one chunk of it is in memory at a time.
#ifndef GS_CMD_CLIENT_DOWNLOAD_H
#define GS_CMD_CLIENT_DOWNLOAD_H

#include "cmd/client/remote.h"

typedef struct gs_download {
  gs_pb_tensor_info *info;  // in the invocation's arena
  gs_dtype dtype;
  gs_shape shape;
  size_t count;

  gs_reader reader;
  uint8_t *chunk;
  const uint8_t *data, *data_end;  // what is left of it
} gs_download;

// If it succeeds, the caller finishes the download.
gs_status gs_download_start(gs_invocation *call, const gs_pb_read_tensor_request *request,
                            gs_download *download, gs_error *err);

// Gives `status`, which is the caller's own, if that is a failure; else the download's.
gs_status gs_download_finish(gs_download *download, gs_status status, gs_error *err);

// Points at the next elements: at least one, and at most `wanted`.
gs_status gs_download_take(gs_download *download, size_t wanted, const void **out_elements, size_t *out_count,
                           gs_error *err);

#endif
