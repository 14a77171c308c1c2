#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "runtime/executable.hpp"

namespace ferrule {

/// A model compiled on one member, which may be given up while requests still exist. So requests
/// own none of its runners, and borrow one for each call.
class Deployment : public std::enable_shared_from_this<Deployment> {
 public:
  /// Keeps the executable from being freed. Freeing it joins its threads, so a loan lasts until the
  /// call's listener has returned.
  class Loan {
   public:
    Loan() = default;
    explicit Loan(Deployment& lender);
    Loan(Loan&&) = default;
    Loan& operator=(Loan other) noexcept;
    ~Loan();

    Deployment& lender() const { return *lender_; }
    /// To be called once.
    Runner& borrow_runner();

   private:
    std::shared_ptr<Deployment> lender_;
    Runner* runner_ = nullptr;
  };

  Deployment(std::string name, std::unique_ptr<Executable> executable)
      : name_(std::move(name)), executable_(std::move(executable)) {}

  const std::string& name() const { return name_; }
  /// Until it is retired.
  Executable& executable() const { return *executable_; }

  /// No more loans will be made. The executable is freed when the last has ended.
  void retire();
  /// Frees it now, when the compiled model goes. Only listeners can still be running by then.
  void close();

 private:
  void free_if_drained();

  const std::string name_;
  std::mutex mutex_;
  std::unique_ptr<Executable> executable_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<Runner*> idle_;
  int64_t loans_ = 0;
  bool is_retired_ = false;
};

}  // namespace ferrule
