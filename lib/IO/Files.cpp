// Replaces files whole.

#include "lib/IO/IO.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <csignal>

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace pw {
namespace {

bool removesDraftsOnSignal = false;

std::error_code writeAndClose(const OutputFile &file, raw_fd_ostream &stream) {
  file.write(stream);
  // A network or a quota may refuse only now.
  stream.close();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

/// A file that has been written beside the one that it will replace.
struct Draft {
  std::string path, target;
};

Error writeDraft(const OutputFile &file, std::vector<Draft> &drafts) {
  StringRef path = file.path;
  fs::file_status old;
  bool exists = !fs::status(path, old);
  // A pipe or a device cannot be replaced, and a folder gives the right error.
  if (exists && !fs::is_regular_file(old)) {
    std::error_code error;
    raw_fd_ostream stream(path, error);
    return errorCodeToError(error ? error : writeAndClose(file, stream));
  }
  // One file has one target, however it is spelt.
  SmallString<128> folder = sys::path::parent_path(path), target;
  sys::path::append(folder, ".");
  if (std::error_code error =
          fs::real_path(exists ? path : folder.str(), target))
    return errorCodeToError(error);
  if (!exists)
    sys::path::append(target, sys::path::filename(path));
  // Not TempFile, which would also fill in each % of the folder's name.
  SmallString<128> draft = sys::path::parent_path(target);
  sys::path::append(draft, ".pw-" + Twine(sys::Process::GetRandomNumber()));
  int descriptor = -1;
  if (std::error_code error =
          fs::openFileForWrite(draft, descriptor, fs::CD_CreateNew))
    return errorCodeToError(error);
  if (removesDraftsOnSignal)
    sys::RemoveFileOnSignal(draft);
  drafts.push_back({std::string(draft), std::string(target)});
  if (exists)
    std::ignore = fs::setPermissions(descriptor, old.permissions());
  raw_fd_ostream stream(descriptor, true);
  return errorCodeToError(writeAndClose(file, stream));
}

} // namespace

void removeDraftsOnSignal() {
  removesDraftsOnSignal = true;
  // A write past the user's limit then fails as any other does.
  std::signal(SIGXFSZ, SIG_IGN);
}

Error writeFiles(ArrayRef<OutputFile> files) {
  std::vector<Draft> drafts;
  StringSet<> targets;
  std::string failure;
  auto check = [&](StringRef path, Error error) {
    if (error)
      failure =
          formatv("cannot write {0}: {1}", path, toString(std::move(error)));
  };
  for (const OutputFile &file : files) {
    if (failure.empty())
      check(file.path, writeDraft(file, drafts));
    if (failure.empty() && drafts.size() > targets.size() &&
        !targets.insert(drafts.back().target).second)
      check(file.path, makeError("it is named for two results"));
  }
  for (Draft &draft : drafts) {
    check(draft.target,
          errorCodeToError(failure.empty()
                               ? fs::rename(draft.path, draft.target)
                               : fs::remove(draft.path)));
    if (removesDraftsOnSignal)
      sys::DontRemoveFileOnSignal(draft.path);
  }
  return failure.empty() ? Error::success() : createStringError(failure);
}

} // namespace pw
