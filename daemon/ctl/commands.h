// transomctl's commands. Each returns the exit status, or throws with a line for the user.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/service/settings.h"
#include "loader/abi/variant.h"

namespace transom::ctl {

struct PrewarmOptions {
  std::vector<std::string> paths;
  std::string list;  // a file of paths, one a line, of which those that are modules count
  bool configured = false;
  std::string root = "/";
  std::string image;                  // a container image, in place of `root`
  std::vector<std::string> profiles;  // archives of recorded runs of it
  bool insecure = false;
  std::optional<abi::FeatureLevel> level;
  std::vector<abi::Ordering> orderings;
  bool idle = false;
  bool json = false;
};

struct ExportOptions {
  std::string archive;
  std::vector<std::string> modules;  // files, or patterns for origins; none for all
  bool containers = false;
};

struct RegistryOptions {
  std::string image;
  std::optional<std::string> repository;  // the artifact's, if it is not the image's
  std::optional<abi::FeatureLevel> level;
  bool insecure = false;
  // For pull.
  std::vector<std::string> pins;
  std::string settings = service::kSettingsPath;
};

struct InspectOptions {
  std::string file;
  std::string function;
  std::optional<std::string> bytes;
  std::vector<std::string> before;  // passes
  std::vector<std::string> after;
  std::string root = "/";
  std::optional<abi::FeatureLevel> level;
  abi::Ordering ordering = abi::Ordering::kSolo;
  bool is_32_bit = false;  // of `bytes`
  bool no_address_pass = false;
  bool dot = false;
  bool opcodes = false;
  bool check = false;
  bool json = false;
};

int inspect(const InspectOptions& options);
int status(bool json);
int wait();
int stop();
int prewarm(const PrewarmOptions& options);
// Without a size, trims to the limits in the settings.
int collect(const std::string& size);
int verify(bool json);
int export_images(const ExportOptions& options);
int import_images(const std::string& archive);
int push(const RegistryOptions& options);
int pull(const RegistryOptions& options);
int metrics();
int doctor(bool json);

}  // namespace transom::ctl
