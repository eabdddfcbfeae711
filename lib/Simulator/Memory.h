// The simulated device's memory, which checks every access.

#ifndef PW_LIB_SIMULATOR_MEMORY_H
#define PW_LIB_SIMULATOR_MEMORY_H

#include "lib/Simulator/Image.h"

#include <map>
#include <string>
#include <vector>

namespace pw::simulator {

/// Who accesses memory, and when. Both counters only grow.
struct Visitor {
  /// Counts barriers, blocks and launches.
  uint32_t phase = 0;
  uint32_t thread = 0;
};

struct Clock {
  Visitor now;
  /// The first phases of the running block and launch.
  uint32_t blockStart = 0, launchStart = 0;
};

struct Access {
  /// The pointer that the address was computed from.
  int64_t base, address, bytes, alignment;
  Use use;
};

class Memory {
public:
  /// Filled with a pattern that reads as NaN or -1; 0 if there is no memory.
  int64_t allocate(size_t bytes);
  bool release(int64_t address);
  bool contains(int64_t address, int64_t bytes);

  void addGlobal(const Global &global);
  void removeGlobal(const Global &global);

  /// Empty if the access is right.
  std::string check(const Access &access, const Clock &clock);

private:
  /// The last write of a byte, and its reads since.
  struct History {
    Visitor writer, reader;
    bool hasOtherReader = false, hasOtherBlock = false, wasAtomic = false;
  };
  struct Region {
    enum Kind : uint8_t { Allocated, Shared, Constant } kind;
    int64_t begin, bytes;
    std::vector<History> history = {};
    bool isTemporary = false;
  };

  Region *find(int64_t address);
  static const char *findRace(History &history, Use use, const Region &region,
                              const Clock &clock);

  std::map<int64_t, Region> regions;
};

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_MEMORY_H
