#include "mcpsidecar/policy/packages.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "mcpsidecar/crypto/hash.hpp"

namespace mcpsidecar::policy {
namespace {

// What the locked profile takes out of an image, unless the spec lists the package that it comes from.
struct Removal {
  std::string_view package;
  std::string_view names;
};

constexpr std::array<Removal, 14> kRemovals{{
    {"pip", "pip pip3 pip3.* ensurepip"},
    {"setuptools", "setuptools pkg_resources _distutils_hack distutils-precedence.pth easy_install*"},
    {"wheel", "wheel"},
    {"apt", "apt apt-* apk dnf microdnf yum"},
    {"dpkg", "dpkg dpkg-* rpm"},
    {"npm", "npm npx corepack yarn yarnpkg"},
    {"sudo", "sudo sudoedit"},
    {"util-linux", "su runuser nsenter unshare setpriv chroot pivot_root switch_root"},
    {"mount", "mount umount losetup swapon swapoff"},
    {"passwd", "passwd chpasswd chfn chsh chage expiry gpasswd newgrp sg login useradd usermod groupadd"},
    {"openssh-client", "ssh ssh-* scp sftp"},
    {"curl", "curl"},
    {"wget", "wget"},
    {"netcat-openbsd", "nc netcat"},
}};

std::string package_name(std::string_view requirement) {
  requirement = trim(requirement);
  std::string name = lower(requirement.substr(0, requirement.find_first_of("[<>=!~ :;@/")));
  // pip treats '-', '_' and '.' in a name as the same character.
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == '.'; }, '-');
  return name;
}

Strings names_to_remove(const spec::Spec& spec) {
  std::set<std::string> asked;
  for (const auto* list : {&spec.image.apt, &spec.image.pip, &spec.image.npm}) {
    for (const auto& stated : *list) asked.insert(package_name(stated.value));
  }
  for (const std::string_view line : split(spec.image.requirements.value, '\n'))
    asked.insert(package_name(line));
  Strings names;
  for (const Removal& removal : kRemovals) {
    const std::string package(removal.package);
    if (asked.contains(package) || asked.contains("python3-" + package)) continue;
    for (const std::string_view name : split(removal.names, ' ')) {
      if (!asked.contains(std::string(name))) names.emplace_back(name);
    }
  }
  return names;
}

Strings sorted(const spec::StatedList<std::string>& stated, const Strings& implied = {}) {
  std::set<std::string> all;
  std::set<std::string> named;
  for (const auto& entry : stated) {
    all.insert(entry.value);
    named.insert(package_name(entry.value));
  }
  // The spec's own version of a package replaces a capability's.
  std::ranges::copy_if(implied, std::inserter(all, all.end()),
                       [&](const auto& p) { return !named.contains(package_name(p)); });
  return {all.begin(), all.end()};
}

}  // namespace

std::string base_image(const spec::Spec& spec) {
  const spec::ImageSpec& image = spec.image;
  if (!image.dockerfile.value.empty())
    return "mcpsidecar-dockerfile:" +
           sha256_hex(image.dockerfile.value.string() + '\0' + image.context.string()).substr(0, 16);
  return image.has_debian_base() ? image.debian.value.base() : image.base.value;
}

Strings system_data_packages() { return {"netbase", "tzdata"}; }

Packages packages_of(const spec::Spec& spec) {
  Packages implied;
  if (spec.image.has_debian_base()) {
    if (spec.is_development()) implied.apt = system_data_packages();
    if (spec.workspace) implied.apt.emplace_back("git");
    if (spec.workspace && removed_tools(spec).empty())
      implied.apt.insert(implied.apt.end(), {"curl", "less", "make", "openssh-client", "procps"});
  }
  const auto add_those_of = [&](const auto& rows) {
    for (const auto& stated : rows) {
      std::ranges::copy(stated.value->apt, std::back_inserter(implied.apt));
      std::ranges::copy(stated.value->pip, std::back_inserter(implied.pip));
    }
  };
  add_those_of(spec.image.toolchains);
  add_those_of(spec.capabilities);
  for (const auto& stated : spec.capabilities) {
    if (!stated.value->pins_win) continue;
    for (const std::string& pin : stated.value->pip) {
      std::ranges::replace_if(
          implied.pip, [&](const auto& other) { return package_name(other) == package_name(pin); }, pin);
    }
  }
  std::set<std::string> required;
  for (const std::string_view line : split(spec.image.requirements.value, '\n'))
    required.insert(package_name(line));
  std::erase_if(implied.pip,
                [&](const std::string& package) { return required.contains(package_name(package)); });
  return {sorted(spec.image.apt, implied.apt), sorted(spec.image.pip, implied.pip), sorted(spec.image.npm)};
}

Strings removed_tools(const spec::Spec& spec) {
  return spec.image.remove_tools.value_or(spec.profile.value == spec::Profile::kLocked)
             ? names_to_remove(spec)
             : Strings();
}

}  // namespace mcpsidecar::policy
