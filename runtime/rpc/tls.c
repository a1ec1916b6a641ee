#include "rpc/tls.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "rpc/core.h"

enum { MAX_PEM_BYTES = 16 << 20 };

gs_status gs_pem_read(const char *path, const char *source, gs_arena *arena, const char **out_text,
                      gs_error *err) {
  gs_file *file;
  gs_status status = gs_file_map(path, &file, err);
  if (status != GS_OK) return gs_error_prefix(err, "%s: cannot read %s", source, path), status;
  *out_text =
      gs_arena_format(arena, "%.*s", (int)GS_MIN(file->size, MAX_PEM_BYTES), (const char *)file->bytes);
  gs_file_release(file);
  if (!*out_text) return gs_out_of_memory(err);
  if (strstr(*out_text, "-----BEGIN ")) return GS_OK;
  return gs_fail(err, GS_INVALID_ARGUMENT, "%s: %s is not in PEM form", source, path);
}

gs_status gs_client_credentials(bool uses_tls, grpc_channel_credentials **out_credentials, gs_error *err) {
  const char *path = getenv("GRAPHSTEP_CA"), *issuers = NULL;
  gs_arena arena = {0};
  gs_status status =
      uses_tls && path && *path ? gs_pem_read(path, "$GRAPHSTEP_CA", &arena, &issuers, err) : GS_OK;
  if (status == GS_OK && issuers && !strstr(issuers, "CERTIFICATE-----"))
    status = gs_fail(err, GS_INVALID_ARGUMENT, "$GRAPHSTEP_CA: %s holds no certificate", path);
  if (status == GS_OK)
    *out_credentials = uses_tls ? grpc_ssl_credentials_create_ex(issuers, NULL, NULL, NULL)
                                : grpc_insecure_credentials_create();
  gs_arena_free(&arena);
  return status;
}

grpc_server_credentials *gs_server_credentials(const gs_certificate *certificate) {
  if (!certificate) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair pair = {certificate->key, certificate->chain};
  return grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config(
          GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          grpc_ssl_server_certificate_config_create(NULL, &pair, 1)));
}
