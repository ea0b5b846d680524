// The files of templates (loader/abi/code_template.h): one for each user, program and variant. A container's
// are in memory, for each of its users. Safe to call from many threads.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "daemon/cache/cache.h"
#include "daemon/cache/image_file.h"
#include "daemon/service/server.h"
#include "daemon/templates/template_maker.h"

namespace transom::service {

class TemplateFile {
 public:
  TemplateFile(cache::Cache& cache, cache::Store store, const abi::ModuleId& program, abi::Variant variant);

  posix::Descriptor open_for_client();
  struct Nearest {
    std::vector<uint8_t> record;  // empty if no template is near
    bool suits = false;
  };
  Nearest find(const abi::CodeWindow& code, abi::Scope scope);
  // Starts afresh if the file is full.
  void add(const abi::CodeWindow& code, abi::Scope scope, const templates::Template& made);
  [[nodiscard]] size_t memory() const { return memory_; }

 private:
  // These need the lock.
  cache::ImageFile& current();
  void start_afresh();
  void append(const abi::CodeWindow& code, abi::Scope scope, const templates::Template& made);
  void unless_failing(const std::function<void()>& work);

  cache::Cache& cache_;
  const cache::Store store_;
  const abi::ImageHeader empty_;
  const std::string path_;
  std::mutex mutex_;  // for the next two
  std::unique_ptr<cache::ImageFile> image_;
  bool has_failed_ = false;
  std::atomic<size_t> memory_ = 0;
};

class TemplateFiles {
 public:
  explicit TemplateFiles(cache::Cache& cache) : cache_(cache) {}

  std::shared_ptr<TemplateFile> file_for(const Incoming& incoming);

 private:
  using Key = std::tuple<cache::Party, uid_t, abi::ModuleId, abi::Variant>;

  cache::Cache& cache_;
  std::mutex mutex_;                                                // for files_
  std::list<std::pair<Key, std::shared_ptr<TemplateFile>>> files_;  // the most recently used first
};

}  // namespace transom::service
