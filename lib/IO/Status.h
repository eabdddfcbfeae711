// Errors that a caller may want to tell from the rest: a bad index, and an
// interruption.

#ifndef PW_LIB_IO_STATUS_H
#define PW_LIB_IO_STATUS_H

#include "lib/Runtime/Error.h"
#include "llvm/Support/Error.h"

namespace pw {

using runtime::Status;

struct StatusError : llvm::ErrorInfo<StatusError> {
  StatusError(Status status, std::string text)
      : status(status), text(std::move(text)) {}

  void log(llvm::raw_ostream &stream) const override { stream << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static inline char ID;
  Status status;
  std::string text;
};

inline llvm::Error makeError(Status status, std::string text) {
  return llvm::make_error<StatusError>(status, std::move(text));
}

/// In the words of compiled code.
inline llvm::Error makeBadIndexError(int64_t index, int64_t axis,
                                     int64_t size) {
  return makeError(Status::BadIndex,
                   ("index " + llvm::Twine(index) +
                    " is out of range for axis " + llvm::Twine(axis) +
                    " of size " + llvm::Twine(size))
                       .str());
}

inline llvm::Error makeInterruptedError() {
  return makeError(Status::Interrupted, "the work was interrupted");
}

/// Any other error has Status::Failed.
inline std::pair<Status, std::string> takeStatus(llvm::Error error) {
  Status status = Status::Failed;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase &info) {
    if (info.isA<StatusError>())
      status = static_cast<const StatusError &>(info).status;
  });
  return {status, toString(std::move(error))};
}

} // namespace pw

#endif // PW_LIB_IO_STATUS_H
