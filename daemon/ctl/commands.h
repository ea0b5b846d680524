// transomctl's commands. Each returns the exit status, or throws with a line for the user.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/abi/variant.h"

namespace transom::ctl {

struct PrewarmOptions {
  std::vector<std::string> paths;
  std::string list;  // a file of paths, one a line, of which those that are modules count
  bool configured = false;
  std::string root = "/";
  std::optional<abi::FeatureLevel> level;
  std::vector<abi::Ordering> orderings;
  bool idle = false;
  bool json = false;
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
int export_images(const std::string& archive);
int import_images(const std::string& archive);
int doctor(bool json);

}  // namespace transom::ctl
