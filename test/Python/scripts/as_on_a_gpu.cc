// Lets XLA on the CPU call pw's handler for CUDA, with buffers on the simulated
// device. It takes its layouts from XLA's own header, so it checks pw's too.

#include "xla/ffi/api/c_api.h"

#include <cstring>
#include <vector>

extern "C" {

struct Settings {
  XLA_FFI_Handler *handler;
  char *memory;
  void *stream;
  int ordinal;
  /// Waits for the device's default stream.
  void (*wait)();
} settings;

/// Every element has 32 bits.
static size_t countBytes(const XLA_FFI_Buffer &buffer) {
  size_t bytes = 4;
  for (int64_t axis = 0; axis < buffer.rank; ++axis)
    bytes *= buffer.dims[axis];
  return bytes;
}

XLA_FFI_Error *forward(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start || frame->stage != XLA_FFI_ExecutionStage_EXECUTE)
    return settings.handler(frame);
  XLA_FFI_Api api = *frame->api;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args *args) {
    if (args->struct_size >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE && args->ctx)
      args->stream = settings.stream;
    return static_cast<XLA_FFI_Error *>(nullptr);
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args *args) {
    if (args->struct_size >= XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE &&
        args->ctx)
      args->device_ordinal = settings.ordinal;
    return static_cast<XLA_FFI_Error *>(nullptr);
  };
  XLA_FFI_CallFrame own = *frame;
  own.api = &api;

  std::vector<void *> given(frame->args.args,
                            frame->args.args + frame->args.size);
  given.insert(given.end(), frame->rets.rets,
               frame->rets.rets + frame->rets.size);
  std::vector<XLA_FFI_Buffer> buffers(given.size());
  std::vector<void *> pointers;
  char *next = settings.memory;
  for (size_t i = 0; i < given.size(); ++i) {
    XLA_FFI_Buffer &buffer = buffers[i] =
        *static_cast<XLA_FFI_Buffer *>(given[i]);
    size_t bytes = countBytes(buffer);
    if (static_cast<int64_t>(i) < frame->args.size)
      std::memcpy(next, buffer.data, bytes);
    else
      std::memset(next, 0xff, bytes);
    buffer.data = next;
    next += (bytes + 255) / 256 * 256;
    pointers.push_back(&buffer);
  }
  own.args.args = pointers.data();
  own.rets.rets = pointers.data() + frame->args.size;
  XLA_FFI_Error *error = settings.handler(&own);
  settings.wait();
  for (size_t i = frame->args.size; i < given.size(); ++i)
    std::memcpy(static_cast<XLA_FFI_Buffer *>(given[i])->data, buffers[i].data,
                countBytes(buffers[i]));
  return error;
}
}
