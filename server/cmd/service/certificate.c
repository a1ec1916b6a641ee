#include "cmd/service/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

// Otherwise OpenSSL would ask at the terminal, once for each listener.
static int refuse_passphrase(char *buffer, int size, int writing, void *was_asked) {
  (void)writing;
  memset(buffer, 0, (size_t)size);
  *(bool *)was_asked = true;
  return -1;
}

static gs_status try_out(SSL_CTX *context, const char *chain_path, const char *key_path, gs_error *err) {
  bool is_locked = false;
  SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
  SSL_CTX_set_default_passwd_cb_userdata(context, &is_locked);
  if (!SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM))
    return gs_fail(
        err, GS_INVALID_ARGUMENT, "--tls-key: %s %s", key_path,
        is_locked ? "has a passphrase; take it off with 'openssl pkey'" : "holds no private key in PEM form");
  ERR_clear_error();
  if (!SSL_CTX_use_certificate_chain_file(context, chain_path)) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return gs_fail(err, GS_INVALID_ARGUMENT, "--tls-cert: %s holds no usable certificate in PEM form (%s)",
                   chain_path, reason ? reason : "unreadable");
  }
  if (!SSL_CTX_check_private_key(context))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the key in %s does not match the first certificate in %s",
                   key_path, chain_path);
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
    return gs_fail(err, GS_INVALID_ARGUMENT, "--tls-cert: the certificate in %s has expired", chain_path);
  return GS_OK;
}

static const char *as_host(const GENERAL_NAME *name, gs_arena *arena) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
  if (name->type != GEN_DNS && name->type != GEN_IPADD) return NULL;
  const ASN1_STRING *value = GENERAL_NAME_get0_value(name, NULL);
  const char *bytes = (const char *)ASN1_STRING_get0_data(value);
  int size = ASN1_STRING_length(value);
  if (name->type == GEN_DNS)
    return size && strspn(bytes, letters) == (size_t)size ? gs_arena_string(arena, bytes) : NULL;
  char numeric[INET6_ADDRSTRLEN];
  if (size != sizeof(struct in_addr) && size != sizeof(struct in6_addr)) return NULL;
  return gs_arena_string(
      arena, inet_ntop(size == sizeof(struct in_addr) ? AF_INET : AF_INET6, bytes, numeric, sizeof numeric));
}

static const char *first_host(const X509 *certificate, gs_arena *arena) {
  GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
  const char *host = NULL;
  for (int i = 0; !host && i < sk_GENERAL_NAME_num(names); i++)
    host = as_host(sk_GENERAL_NAME_value(names, i), arena);
  GENERAL_NAMES_free(names);
  return host;
}

gs_status gs_certificate_load(const char *chain_path, const char *key_path, gs_arena *arena,
                              gs_certificate *out_certificate, const char **out_name, gs_error *err) {
  *out_certificate = (gs_certificate){.chain_path = chain_path, .key_path = key_path};
  GS_TRY(gs_pem_read(chain_path, "--tls-cert", arena, &out_certificate->chain, err));
  GS_TRY(gs_pem_read(key_path, "--tls-key", arena, &out_certificate->key, err));
  SSL_CTX *context = SSL_CTX_new(TLS_server_method());
  if (!context) return gs_out_of_memory(err);
  gs_status status = try_out(context, chain_path, key_path, err);
  if (status == GS_OK) *out_name = first_host(SSL_CTX_get0_certificate(context), arena);
  SSL_CTX_free(context);
  return status;
}
