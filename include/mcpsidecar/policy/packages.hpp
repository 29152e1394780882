#pragma once

#include "mcpsidecar/spec/spec.hpp"

namespace mcpsidecar::policy {

// The image that the workload's image is built on. For a Dockerfile, the tag that its result gets.
std::string base_image(const spec::Spec& spec);

// The packages of the spec, and of its toolchains and capabilities.
struct Packages {
  Strings apt;
  Strings pip;
  Strings npm;
};
Packages packages_of(const spec::Spec& spec);

// The Debian packages of time zones and of service and protocol names, which programs take for granted.
Strings system_data_packages();

// The programs and Python packages that are removed from the workload's image.
Strings removed_tools(const spec::Spec& spec);

}  // namespace mcpsidecar::policy
