# The messages that make a trace replayable. docs/replay.md says what they are for.
#
# Recordings must stay readable: add fields and enumerants at the end, and never change or reuse one. If an older
# Tally would replay a newer recording wrongly, raise Start.version.

@0xd1c5b7a04e93f268;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("tally::replay::schema");

using FileId = UInt32;   # 0 for none; defined by an earlier File message
using Registers = Data;  # struct user_regs_struct of x86-64, or empty

# Message kind 256, before all others.
struct Start {
  version @0 :UInt32;
  command @1 :List(Data);
  features @2 :List(Data);  # the instruction set extensions that the program was told of
  stackLimit @3 :UInt64;
  seed @4 :UInt64;          # of the schedule
}

# Kind 257: a file that the program mapped, or a large run of bytes.
struct File {
  id @0 :FileId;  # counts up from 1
  path @1 :Data;
  size @2 :UInt64;
  identity @3 :Data;  # device, inode and times, by which the original is known to be unchanged
  shared @4 :Bool;    # every mapping of it that the program asked to be shared is so in a replay
}

# Kind 258. What no chunk covers is zero.
struct Chunk {
  file @0 :FileId;
  offset @1 :UInt64;
  bytes @2 :Data;
}

struct Blob {
  bytes @0 :Data;
  file @1 :FileId;  # holds the bytes instead
}

struct MemoryWrite {
  address @0 :UInt64;
  content @1 :Blob;
  tid @2 :Int32;  # of the thread whose memory it is; 0 for the event's own
}

struct FileUpdate {
  file @0 :FileId;
  size @1 :UInt64;
  offset @2 :UInt64;
  content @3 :Blob;
  zeros @4 :UInt64;  # that follow the content
}

struct Region {
  begin @0 :UInt64;
  end @1 :UInt64;
  protection @2 :UInt8;
  file @3 :FileId;
  offset @4 :UInt64;
  stack @5 :Bool;
  unmapped @6 :Bool;  # by a call that then failed
}

# replay/log/event.h says which fields each kind has.
struct Event {
  kind @0 :UInt8;
  thread @1 :UInt32;
  ticks @2 :UInt64;  # conditional branches of this thread
  instructions @3 :UInt64;
  before @4 :Registers;
  after @5 :Registers;
  result @6 :Int64;
  writes @7 :List(MemoryWrite);
  updates @8 :List(FileUpdate);
  regions @9 :List(Region);
  file @10 :FileId;
  stream @11 :UInt8;
  pid @12 :Int32;
  tid @13 :Int32;
  sharesMemory @14 :Bool;
  detail @15 :Data;
  outputChecksum @16 :UInt32;  # CRC-32 of what went to `stream`; 0 if unknown
  denied @17 :Bool;
  # From version 2: the system calls that the thread made without a stop on its way here, as call_record.h has them.
  calls @18 :Data;
  callCount @19 :UInt32;
}

# Kind 259. Kind 261 has one event of kind `killed`, which says how far a thread has run since the last event. It counts
# only if the recording breaks off before the next.
struct Events {
  events @0 :List(Event);
}

# Kind 260, after all others. Without it the recording was cut short. No message depends on a later one, so what is there
# still replays.
struct End {
  exitStatus @0 :Int32;
  events @1 :UInt64;
  ticks @2 :UInt64;  # of all threads
  instructions @3 :UInt64;
}
