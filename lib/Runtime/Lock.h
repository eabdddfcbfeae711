// Holds a mutex for a scope. std::mutex would need the C++ library.

#ifndef PW_LIB_RUNTIME_LOCK_H
#define PW_LIB_RUNTIME_LOCK_H

#include <pthread.h>

namespace pw::runtime {

class Lock {
public:
  explicit Lock(pthread_mutex_t &mutex) : mutex(mutex) {
    pthread_mutex_lock(&mutex);
  }
  ~Lock() { pthread_mutex_unlock(&mutex); }
  Lock(const Lock &) = delete;

private:
  pthread_mutex_t &mutex;
};

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_LOCK_H
