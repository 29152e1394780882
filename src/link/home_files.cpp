#include "mcpsidecar/link/home_files.hpp"

#include <nlohmann/json.hpp>

namespace mcpsidecar::link {

// CBOR, since names and contents are bytes that JSON text can't carry.
std::string encode_home_files(const std::vector<spec::HomeFile>& files) {
  Json list = Json::array();
  for (const auto& [path, content, merges, executable] : files)
    list.push_back({path, content, merges, executable});
  std::string bytes;
  Json::to_cbor(list, bytes);
  return bytes;
}

std::vector<spec::HomeFile> decode_home_files(std::string_view bytes) {
  std::vector<spec::HomeFile> files;
  for (const Json& each : Json::from_cbor(bytes)) files.push_back({each[0], each[1], each[2], each[3]});
  return files;
}

}  // namespace mcpsidecar::link
