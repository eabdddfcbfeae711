#include "lib/Runtime/Machine.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <unistd.h>

namespace pw::runtime {
namespace {

/// A path that is too long is cut short, and so names no file.
struct Path {
  explicit Path(const char *first, const char *second = "",
                const char *third = "") {
    std::snprintf(text, sizeof text, "%s%s%s", first, second, third);
  }
  char text[PATH_MAX];
};

template <typename Visit>
void forEachLine(const Path &path, Visit visit) {
  std::FILE *file = std::fopen(path.text, "re");
  if (!file)
    return;
  char *line = nullptr;
  for (size_t room = 0; getline(&line, &room, file) > 0;) {
    line[std::strcspn(line, "\n")] = 0;
    visit(line);
  }
  std::free(line);
  std::fclose(file);
}

/// The numbers that a file starts with. From a word such as `max` on, 0.
std::array<int64_t, 3> readNumbers(const char *folder, const char *name) {
  std::array<int64_t, 3> numbers{};
  forEachLine(Path(folder, name), [&](char *line) {
    for (int64_t &number : numbers)
      number = std::strtoll(line, &line, 10);
  });
  return numbers;
}

bool isListed(const char *word, const char *list) {
  return std::strstr(Path(",", list, ",").text, Path(",", word, ",").text);
}

/// mountinfo writes a space as \040.
char *unescape(char *text) {
  char *to = text;
  for (const char *from = text; *from; ++to) {
    bool isEscape = *from == '\\' && std::strspn(from + 1, "01234567") >= 3;
    *to = isEscape ? static_cast<char>((from[1] - '0') * 64 +
                                       (from[2] - '0') * 8 + (from[3] - '0'))
                   : *from;
    from += isEscape ? 4 : 1;
  }
  *to = 0;
  return text;
}

class QuotaReader {
public:
  explicit QuotaReader(const char *root) : root(root) {}

  /// Version 1 has a hierarchy for each controller. Version 2 has one, whose
  /// list of controllers is empty.
  void readHierarchy(const char *controller) {
    Path group("");
    forEachLine(Path(root, "/proc/self/cgroup"), [&](char *line) {
      strsep(&line, ":");
      const char *controllers = strsep(&line, ":");
      if (line && isListed(controller, controllers))
        group = Path(line);
    });
    // A sandbox may hide its mounts, but keeps them in the usual place.
    readUpwards(Path("/sys/fs/cgroup/", controller).text, group.text);
    forEachLine(Path(root, "/proc/self/mountinfo"),
                [&](char *line) { readMount(line, controller, group.text); });
  }

  Quota quota;

private:
  /// A line is "ID PARENT DEVICE TOP POINT … - TYPE SOURCE OPTIONS". In a
  /// container, TOP is often the container's own group.
  void readMount(char *line, const char *controller, const char *group) {
    const char *tail =
        std::strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    if (!tail ||
        (*controller && !isListed(controller, std::strrchr(tail, ' ') + 1)))
      return;
    std::array<char *, 5> fields{};
    for (char *&field : fields)
      field = strsep(&line, " ");
    if (!fields[4])
      return;
    const char *top = unescape(fields[3]);
    size_t length = std::strcmp(top, "/") == 0 ? 0 : std::strlen(top);
    if (std::strncmp(group, top, length) == 0 &&
        (!group[length] || group[length] == '/'))
      readUpwards(unescape(fields[4]), group + length);
  }

  void readUpwards(const char *mount, const char *group) {
    Path folder(root, mount, group);
    char *below = folder.text + std::strlen(Path(root, mount).text);
    for (char *slash = below + std::strlen(below); slash;
         slash = std::strrchr(below, '/')) {
      *slash = 0;
      readGroup(folder.text);
    }
  }

  /// No limit is `max` in version 2, and -1 or a vast number in version 1.
  void readGroup(const char *folder) {
    auto limitCores = [&](int64_t time, int64_t period) {
      if (time > 0 && period > 0)
        quota.cores = std::min(quota.cores, (time - 1) / period + 1);
    };
    std::array<int64_t, 3> cpu = readNumbers(folder, "/cpu.max");
    limitCores(cpu[0], cpu[1]);
    limitCores(readNumbers(folder, "/cpu.cfs_quota_us")[0],
               readNumbers(folder, "/cpu.cfs_period_us")[0]);
    for (const char *name : {"/memory.max", "/memory.limit_in_bytes"})
      if (int64_t bytes = readNumbers(folder, name)[0]; bytes > 0)
        quota.bytes = std::min(quota.bytes, bytes);
  }

  const char *root;
};

} // namespace

Quota readQuota(const char *root) {
  QuotaReader reader(root);
  for (const char *controller : {"", "cpu", "memory"})
    reader.readHierarchy(controller);
  return reader.quota;
}

const Quota &getQuota() {
  static constinit Quota quota;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { quota = readQuota(""); });
  return quota;
}

int64_t getMemoryLimit() {
  return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                           getQuota().bytes);
}

int64_t getMemoryInUse() {
  auto [mapped, resident, ofFiles] = readNumbers("/proc/self", "/statm");
  return (resident - ofFiles) * sysconf(_SC_PAGESIZE);
}

int64_t getMappedBytes() {
  return readNumbers("/proc/self", "/statm")[0] * sysconf(_SC_PAGESIZE);
}

} // namespace pw::runtime
