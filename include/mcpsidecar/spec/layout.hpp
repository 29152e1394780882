#pragma once

#include <cstdint>

// The user id, paths, host names and ports that are the same in every sandbox.
namespace mcpsidecar::layout {

inline constexpr unsigned kUser = 10001;

inline constexpr const char* kBinaryFolder = "/.mcpsidecar";
inline constexpr const char* kBinary = "/.mcpsidecar/mcpsidecar";
inline constexpr const char* kConfig = "/sandbox-config";
inline constexpr const char* kCaBundle = "/sandbox-config/ca-bundle.pem";
inline constexpr const char* kGitConfig = "/sandbox-config/gitconfig";
inline constexpr const char* kContext = "/sandbox-config/config.json";
// The shell script that starts an agent with its preset's arguments, and where the agent's program is linked.
inline constexpr const char* kAgentLauncher = "/sandbox-config/agent.sh";
inline constexpr const char* kAgentPrograms = "/opt/agent/run";
inline constexpr const char* kPythonGuard = "/sandbox-config/python";
inline constexpr const char* kSquidConf = "/sandbox-config/squid.conf";
inline constexpr const char* kSourceRoot = "/sandbox-source";
inline constexpr const char* kSource = "/sandbox-source/src";
inline constexpr const char* kOutput = "/sandbox-output";
inline constexpr const char* kWork = "/sandbox-work";
inline constexpr const char* kApp = "/app";
inline constexpr const char* kHiddenFolders = "/.mcpsidecar-image";
// The home folder is kHome in the profile development, where kTmpHome is a link to it. See Spec::home().
inline constexpr const char* kHome = "/home/user";
inline constexpr const char* kTmpHome = "/tmp/home";
inline constexpr const char* kVarTmp = "/var/tmp";

// It is fixed because agents put it in their prompts, which a replay compares.
inline constexpr const char* kHostname = "sandbox";
inline constexpr const char* kProxyHost = "egress-gateway";
inline constexpr std::uint16_t kProxyPort = 3128;
inline constexpr const char* kSidecarHost = "mcp-sidecar";
inline constexpr std::uint16_t kSidecarPort = 8000;
// Where the sidecar takes intercepted requests, on its own loopback and on Squid's.
inline constexpr std::uint16_t kInterceptionPort = 8001;

// Addresses in a sandbox that has only loopback. They are clear of 127.0.0.0/16, which programs use. The
// first 16 are laid out as an internal network is, with the resolver in place of the gateway.
inline constexpr std::uint32_t kLocalhost = 0x7f000001;
inline constexpr std::uint32_t kLoopbackSubnet = 0x7f3f0000;  // 127.63.0.0
inline constexpr std::uint32_t kResolver = kLoopbackSubnet + 1;
inline constexpr std::uint32_t kSidecarOnLoopback = kLoopbackSubnet + 3;
// Squid sees the stdio servers at the addresses from here on.
inline constexpr std::uint32_t kFirstServer = 0x7f3f0101;  // 127.63.1.1
// The resolver gives each allowed name an address from here on.
inline constexpr std::uint32_t kFirstName = 0x7f400001;  // 127.64.0.1

}  // namespace mcpsidecar::layout
