#pragma once

#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

#include <swaflow/core/text.hpp>
#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {

inline constexpr const char* untrusted_server =
    "The server's certificate is not trusted, has expired, or is for another host. If your organisation issued it, "
    "set SSL_CERT_FILE to the file of its certificates.";
inline constexpr const char* no_certificates =
    "There are no certificates to trust. Set SSL_CERT_FILE to a PEM file of them, or install ca-certificates.";

/// The file that the first of these variables names, or else the system's. Empty if the system has none.
/// libcurl's own default lacks those that an organisation adds, and in the wheel it does not exist.
inline std::string trusted_certificates(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* file = std::getenv(variable);
    if (file == nullptr || *file == 0) continue;
    if (::access(file, R_OK) == 0) return file;
    throw RequestFailure(RequestFailure::Kind::lasting, cat(variable, " is ", file, ", which cannot be read."));
  }
  // Debian, Red Hat, SUSE and Alpine.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(file, R_OK) == 0) return file;
  }
  return {};
}

}  // namespace swaflow::remote
