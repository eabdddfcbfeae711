// Replaces files whole.

#include "lib/IO/IO.h"

#include "lib/Runtime/System.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <deque>
#include <fcntl.h>
#include <filesystem>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace pw {
namespace {

/// A draft without a name holds a descriptor, and a process has only so many.
constexpr size_t maxNamelessDrafts = 64;

bool removesDraftsOnSignal = false;

std::error_code checkCall(int result) {
  return result < 0 ? errnoAsErrorCode() : std::error_code();
}

std::error_code writeAndClose(const OutputFile &file, raw_fd_ostream &stream) {
  file.write(stream);
  // A network or a quota may refuse only now.
  stream.close();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

/// The file that a path leads to, however it is spelt. It need not exist.
ErrorOr<std::string> findTarget(std::filesystem::path path) {
  std::error_code error;
  // The caller has seen that the links do not go round.
  while (is_symlink(path, error))
    path = path.parent_path() / read_symlink(path, error);
  if (!path.has_filename())
    return std::errc::no_such_file_or_directory;
  std::filesystem::path folder = canonical(path.parent_path() / ".", error);
  if (error)
    return error;
  return (folder / path.filename()).string();
}

/// Opens a new file to those who could use the `old` one at `path`, and to
/// nobody else.
void copyAccess(int descriptor, const fs::file_status &old,
                const std::string &path) {
  constexpr const char *listName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, 0);
  ssize_t bytes = getxattr(path.c_str(), listName, list.data(), list.size());
  // The new file may have inherited a list from its folder.
  fremovexattr(descriptor, listName);
  bool keepsGroups = (fchown(descriptor, old.getUser(), old.getGroup()) == 0 ||
                      fchown(descriptor, -1, old.getGroup()) == 0) &&
                     (bytes <= 0 || fsetxattr(descriptor, listName, list.data(),
                                              bytes, 0) == 0);
  // Otherwise the group's bits would be for other people than before, who then
  // get only what everyone has.
  unsigned mode = old.permissions();
  if (!keepsGroups)
    mode &= ~unsigned{fs::group_all} | (mode & fs::others_all) << 3;
  std::ignore = fs::setPermissions(descriptor, static_cast<fs::perms>(mode));
}

/// A file beside the one that it is to replace. Where the file system allows,
/// it has no name until then, so that even a killed writer leaves nothing.
class Draft {
public:
  Draft(const OutputFile &file, std::string target)
      : file(file), target(std::move(target)) {
    // Not TempFile, which would also fill in each % of the folder's name.
    sys::path::append(path, sys::path::parent_path(this->target),
                      ".pw-" + Twine(sys::Process::GetRandomNumber()));
  }
  Draft(const Draft &) = delete;

  ~Draft() {
    if (nameless >= 0)
      close(nameless);
    if (isAtPath)
      unlink(path.c_str());
    if (removesDraftsOnSignal)
      sys::DontRemoveFileOnSignal(path);
  }

  std::error_code write(const fs::file_status &old, bool mayBeNameless) {
    replaces = fs::exists(old);
    // Whoever opened it before it had the old permissions could read on.
    mode_t mode = replaces ? 0600 : 0666;
    if (mayBeNameless && fs::exists("/proc/self/fd"))
      nameless = open(sys::path::parent_path(path).str().c_str(),
                      O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (removesDraftsOnSignal)
      sys::RemoveFileOnSignal(path);
    int descriptor =
        nameless >= 0
            ? fcntl(nameless, F_DUPFD_CLOEXEC, 3)
            : open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor < 0)
      return errnoAsErrorCode();
    isAtPath = nameless < 0;
    if (replaces)
      copyAccess(descriptor, old, target);
    raw_fd_ostream stream(descriptor, true);
    return writeAndClose(file, stream);
  }

  std::error_code takeName() {
    if (isAtPath)
      return {};
    std::string link = "/proc/self/fd/" + std::to_string(nameless);
    int result = linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(),
                        AT_SYMLINK_FOLLOW);
    isAtPath = result == 0;
    return checkCall(result);
  }

  /// To be undone, it leaves the old file as the draft.
  std::error_code commit(bool mayBeUndone) {
    if (mayBeUndone && replaces)
      return swapWithTarget();
    int result = rename(path.c_str(), target.c_str());
    isAtPath = result != 0;
    return checkCall(result);
  }

  void undo() {
    // If even this fails, the old file must at least survive as the draft.
    if (std::exchange(isAtPath, false))
      rename(path.c_str(), target.c_str());
    else if (!replaces)
      unlink(target.c_str());
  }

  const OutputFile &file;

private:
  std::error_code swapWithTarget() {
    if (renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, target.c_str(),
                  RENAME_EXCHANGE) == 0)
      return {};
    // NFS, among others, cannot swap. A second link keeps the target in place
    // meanwhile, but not every file system has those either.
    std::string old = (path + "-old").str();
    bool isLinked = link(target.c_str(), old.c_str()) == 0;
    if (!isLinked &&
        (fs::is_directory(target) || rename(target.c_str(), old.c_str()) != 0))
      return errnoAsErrorCode();
    if (std::error_code error =
            checkCall(rename(path.c_str(), target.c_str()))) {
      isLinked ? unlink(old.c_str()) : rename(old.c_str(), target.c_str());
      return error;
    }
    if (removesDraftsOnSignal)
      sys::DontRemoveFileOnSignal(path);
    path = old;
    return {};
  }

  std::string target;
  SmallString<128> path;
  int nameless = -1;
  bool isAtPath = false, replaces = false;
};

Error refuse(const OutputFile &file, const Twine &reason) {
  return makeError("cannot write {0}: {1}",
                   file.path.empty() ? "a file without a name" : file.path,
                   reason.str());
}

Error commit(std::deque<Draft> &drafts) {
  runtime::DeferredSignals untilAllOrNone;
  for (Draft &draft : drafts)
    if (std::error_code error = draft.takeName())
      return refuse(draft.file, error.message());
  for (auto [number, draft] : enumerate(drafts)) {
    if (std::error_code error = draft.commit(number + 1 < drafts.size())) {
      for (size_t done = 0; done < number; ++done)
        drafts[done].undo();
      return refuse(draft.file, error.message());
    }
  }
  drafts.clear();
  return Error::success();
}

} // namespace

void removeDraftsOnSignal() {
  removesDraftsOnSignal = true;
  // LLVM sets its handlers at its first such call, which would undo the next.
  sys::SetInterruptFunction(nullptr);
  // A write past the user's limit then fails as any other does.
  std::signal(SIGXFSZ, SIG_IGN);
}

Error writeFiles(ArrayRef<OutputFile> files) {
  std::deque<Draft> drafts;
  SmallVector<const OutputFile *> streams;
  StringSet<> targets;
  for (const OutputFile &file : files) {
    if (StringRef(file.path).contains('\0'))
      return makeError("cannot write a file whose name has a null character");
    fs::file_status old;
    if (std::error_code error = fs::status(file.path, old);
        error && old.type() != fs::file_type::file_not_found)
      return refuse(file, error.message());
    if (fs::is_directory(old))
      return refuse(file, "it is a folder");
    if (fs::exists(old) && !fs::is_regular_file(old)) {
      streams.push_back(&file);
      continue;
    }
    ErrorOr<std::string> target = findTarget(file.path);
    if (!target)
      return refuse(file, target.getError().message());
    if (!targets.insert(*target).second)
      return refuse(file, "it is named for two results");
    Draft &draft = drafts.emplace_back(file, *target);
    if (std::error_code error =
            draft.write(old, drafts.size() <= maxNamelessDrafts))
      return refuse(file, error.message());
  }
  // What goes to a pipe or a device cannot be taken back, so it goes late.
  for (const OutputFile *file : streams) {
    std::error_code error;
    raw_fd_ostream stream(file->path, error);
    if (!error)
      error = writeAndClose(*file, stream);
    if (error)
      return refuse(*file, error.message());
  }
  return commit(drafts);
}

} // namespace pw
