// What loaders and the daemon say to each other, over a Unix stream socket. Little-endian:
//
//   connection = (request reply)*                  one at a time; connect once, or for each request
//   request    = Request  payload                  a descriptor rides on the first byte, as SCM_RIGHTS
//   reply      = Reply  payload                    likewise
//
//   op               sends                                        success is
//   kOpenFile        variant; the module's descriptor             kImage
//   kOpenModule      variant, module                              kImage
//   kTranslate       variant, module, scope, address, base, image kInImage or kUnit
//   kStatus                                                       kDone, at once if the daemon is alive
//   kOpenTemplates   variant, module                              kImage, as code_template.h says
//   kTranslateBytes  variant, module, scope, address, base; bytes kUnit
//   kNameInstruction variant; its bytes                           kDone, with its mnemonic or nothing
//   kReportMisaligned  variant, module; a Ticket, then u64*       kDone
//   kConnect         one end of a socket pair                     no reply, whatever happens
//   kAdmit           address; a container's connection            no reply; see broker.h
//
// kConnect makes that end a new connection of the same user. It lets processes that can no longer reach the
// socket share one connection, on which none of them reads. If `address` is kLasting, the system service keeps
// the new connection open across its restarts.
//
// Addresses are the process's own. `base` is a module's load bias (0 for ET_EXEC), or the address of the first
// byte sent. `module` only names a copy that the daemon made and hashed itself, in a store that the user may
// read: nothing that a client says decides what its code does. For generated code it is the process's
// program, or zeros, and only chooses among the client's own files of templates.
//
// kReportMisaligned names guest instructions, by the module's own addresses, whose ordered accesses have been
// misaligned. The next compilation gives them forms that are as exact, and a little slower.
//
// TICKETS. A container may read no store, and must show that it has a module's bytes. Its kImage has a Ticket
// as the payload, which it sends back as the payload of kOpenModule and kTranslate.
//
// WHEN THINGS FAIL. Every request may be repeated. After a broken connection or kBusy, connect again, starting
// the daemon if need be, and repeat it; give up after some tens of tries, with pauses. A daemon that is silent,
// and does not answer kStatus on another connection either, has been stopped: turn to another. After any other
// failure of a module's request, treat that code as generated code. After one of kTranslateBytes, print the
// payload.
//
// STARTING THE DAEMON of a private cache, when connect() gives ENOENT or ECONNREFUSED: run
//
//   transomd --detach --cache-dir ABSOLUTE_PATH
//
// from $TRANSOM_DAEMON if that is set, and otherwise from beside the loader, with the environment less LD_*.
// That process exits with status 0 once the socket accepts connections, whoever won the race to serve it, and
// otherwise says why on standard error. It creates the directories, and the daemon that it leaves behind has
// shed its session, descriptors, signal state and working directory. It stays while any connection is open.
// In a private cache, trust only a socket that the effective user owns.
// Reach a socket whose path is too long for sockaddr_un as /proc/thread-self/fd/DIRECTORY/socket.
//
// AN IN-MEMORY DAEMON is started likewise, and always detaches:
//
//   transomd --in-memory --idle-exit SECONDS
//
// Its standard input is its first connection. If its standard output is a socket with an abstract name, it
// listens there. Containers may share those names, so each end first proves that it has the other's user and
// can see its process, which together put them in one PID namespace. The client makes the daemon the owner
// (F_SETOWN) of a new file, and sends it with one byte. The daemon checks that, makes the client the owner, and
// sends one byte back.
#pragma once

#include <array>
#include <cstdint>

#include "loader/abi/cache_layout.h"
#include "loader/abi/variant.h"

namespace transom::abi {

enum class Op : uint8_t {
  kOpenFile,
  kOpenModule,
  kTranslate,
  kTranslateBytes,
  kConnect,
  // For transomctl.
  kStatus,
  kWait,
  kStop,
  kPrewarm,
  // Those above keep their numbers, so that any transomctl can stop any daemon.
  kNameInstruction,
  kAdmit,
  kOpenTemplates,
  kReportMisaligned,
};

enum class Status : uint32_t {
  kImage,    // the descriptor is the image, already checked: map it as image.h says
  kInImage,  // the image that the client has mapped now holds the entry: look again
  kUnit,     // the payload is a unit with the process's own addresses, to copy anywhere; for
             // kTranslateBytes, the record of a template that matches the bytes
  kDone,     // any other success
  // Failures. The payload is a line of text, with no newline, that names the cause.
  kBusy,           // past a limit that passes
  kRefused,        // malformed, not permitted, or past a fixed limit
  kUnknownModule,  // the daemon's copy is gone
  kFailed,
  kOtherVersion,  // the request's `abi` is not the daemon's: turn to another. It keeps its number.
};

inline constexpr uint32_t kMaxRequestPayload = 1 << 20;
inline constexpr uint32_t kMaxFailureText = 512;
inline constexpr uint64_t kLasting = 1;

using Ticket = std::array<uint8_t, 16>;  // zeros for none

struct Request {
  uint64_t abi = 0;  // kAbiId (build_id.h)
  Op op = Op::kOpenFile;
  Scope scope = Scope::kFunctions;
  Variant variant = {};
  uint32_t payload_size = 0;
  uint64_t address = 0;
  uint64_t base = 0;
  // st_dev and st_ino of the image that the client has mapped, or zeros. Unless that file is still the current
  // image and has room, the reply is kUnit.
  uint64_t image_device = 0;
  uint64_t image_inode = 0;
  ModuleId module = {};  // from the image's header
};
static_assert(sizeof(Request) == 80);

struct Reply {
  Status status = Status::kFailed;
  uint32_t payload_size = 0;
};

}  // namespace transom::abi
