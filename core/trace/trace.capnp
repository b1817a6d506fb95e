# The messages of a trace, format version 1. docs/trace-format.md describes the frames around them.
#
# Traces must stay readable for ever: add fields and enumerants at the end, and never change or reuse one.
#
# Names and paths are Data, because they need not be UTF-8. An id is a row number in a table, and must be defined by
# an earlier Tables message. Large tables are stored by column. A column holds `count` values, or none if all are 0.
# A "delta" column holds each value less the one before it in the same message, modulo 2^64.

@0xa68ae6f8c9641905;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("tally::trace::schema");

struct Fact {
  key @0 :Data;
  value @1 :Data;
}

struct Statistic {
  key @0 :Data;
  value @1 :UInt64;
}

# Kind 1: the first message, and the only one of its kind.
struct Header {
  toolVersion @0 :Data;
  startTime @1 :UInt64;  # nanoseconds, on the clock of the samples
  startDate @2 :UInt64;  # nanoseconds since 1970
  content @3 :Content;
  command @4 :List(Data);
  host @5 :List(Fact);
  conditions @6 :List(Fact);
  notes @7 :List(Data);
  events @8 :List(Event);  # at most 256
  cpus @9 :List(Cpu);

  enum Content {
    samples @0;
    exactPaths @1;
    exactFlat @2;
  }

  enum Unit {
    count @0;
    nanoseconds @1;
  }

  struct Event {
    name @0 :Data;
    encoding @1 :Data;
    period @2 :UInt64;  # 0 if it is only read when another event triggers
    unit @3 :Unit;
    engine @4 :Data;
    weighted @5 :Bool;  # a sample's weight is the period times some value of it
  }

  struct Cpu {
    cpu @0 :Int32;
    socket @1 :Int32;  # these three are -1 where unknown
    core @2 :Int32;
    node @3 :Int32;
  }
}

# Kind 2: further rows for the tables. Row 0 of each table is implied, and stands for "none". So is stack 1, the root
# of truncated stacks.
struct Tables {
  strings @0 :List(Data);
  modules @1 :List(Module);
  threads @2 :List(Thread);
  data @3 :List(DataObject);
  frames @4 :Frames;
  stacks @5 :Stacks;
  signatures @6 :List(Signature);

  struct Module {
    id @0 :UInt32;  # the next row, or an earlier one to replace
    path @1 :Data;
    buildId @2 :Data;  # in hexadecimal
    device @3 :UInt64;
    inode @4 :UInt64;
    modified @5 :UInt64;  # nanoseconds since 1970
    symbolHint @6 :Data;
  }

  struct Thread {
    id @0 :UInt32;  # the next row, or an earlier one to replace
    pid @1 :Int32;
    tid @2 :Int32;
    name @3 :Data;
  }

  struct DataObject {
    symbol @0 :Data;
    mapping @1 :Data;
    start @2 :UInt64;
    fileOffset @3 :UInt64;
    device @4 :UInt64;
    inode @5 :UInt64;
    shared @6 :Bool;
  }

  # The slots are 0 to 5 for arg1 to arg6, 6 for ret, 7 for old and 8 for new. A set of them has a bit for each.
  struct Signature {
    event @0 :UInt16;
    slots @1 :UInt16;  # those that events of its kind have
    isDeclared @2 :Bool;  # the fields are all that there is
    fields @3 :List(Field);
  }

  struct Field {
    slot @0 :UInt8;  # 9 if its value is not kept
    form @1 :Form;
    name @2 :Data;
    type @3 :Data;
  }

  enum Form {
    unknown @0;
    signedInteger @1;
    unsignedInteger @2;
    hexadecimal @3;
    octal @4;
    boolean @5;
    path @6;
    descriptor @7;
    syscallResult @8;
    syscallAddress @9;
    float32 @10;
    float64 @11;
  }

  struct Frames {
    count @0 :UInt32;
    module @1 :List(UInt32);
    offset @2 :List(UInt64);  # the address less functionAddress, modulo 2^64
    functionAddress @3 :List(UInt64);
    marks @4 :List(UInt8);  # 1 kernel, 2 JIT, 4 no debug info
    locationCount @5 :List(UInt16);  # at most 1024

    # The locations of all the frames in turn, innermost first.
    function @6 :List(UInt32);
    file @7 :List(UInt32);
    line @8 :List(UInt32);
  }

  struct Stacks {
    count @0 :UInt32;
    frame @1 :List(UInt32);
    parentDistance @2 :List(UInt32);  # the stack's id less its parent's; at least 1
  }
}

# Kind 3.
struct Samples {
  count @0 :UInt32;
  event @1 :List(UInt16);
  thread @2 :List(UInt32);
  timeDelta @3 :List(UInt64);
  stack @4 :List(UInt32);
  weight @5 :List(UInt64);
  cpuPlusOne @6 :List(UInt32);
  flags @7 :List(UInt8);  # 1 running, 2 blocked, 4 has a data address, 8 has a tick, 16 has values
  dataAddress @8 :List(UInt64);
  data @9 :List(UInt32);
  latency @10 :List(UInt64);
  dataSource @11 :List(UInt64);  # the kernel's perf_mem_data_src
  counterCount @12 :List(UInt16);

  # The further counters of all the samples in turn.
  counterEvent @13 :List(UInt16);
  counterValue @14 :List(UInt64);

  # These have a row for each sample with the flag.
  tickDelta @15 :List(UInt64);
  values @16 :Values;
}

struct Values {
  signature @0 :List(UInt32);
  present @1 :List(UInt16);  # sets of slots
  unreadable @2 :List(UInt16);
  slots @3 :List(Slot);

  struct Slot {
    numberDelta @0 :List(UInt64);  # with a row wherever the slot is present
    text @1 :List(UInt32);  # likewise
  }
}

# Kind 4. Here and below, `costs` has a column for each event.
struct PathCosts {
  count @0 :UInt32;
  thread @1 :List(UInt32);
  stackDelta @2 :List(UInt64);
  calls @3 :List(UInt64);
  costs @4 :List(Costs);
  scope @5 :List(UInt32);  # stands for the set of regions that were open; 0 for none
}

# Kind 5.
struct InstructionCosts {
  count @0 :UInt32;
  thread @1 :List(UInt32);
  frameDelta @2 :List(UInt64);
  executions @3 :List(UInt64);
  isBranch @4 :List(UInt8);
  taken @5 :List(UInt64);
  costs @6 :List(Costs);
  scope @7 :List(UInt32);
}

struct Costs {
  values @0 :List(UInt64);
}

# Kind 6.
struct CallEdges {
  count @0 :UInt32;
  thread @1 :List(UInt32);
  site @2 :List(UInt32);
  callee @3 :List(UInt32);
  calls @4 :List(UInt64);
}

# Kind 7: the last message. A trace that lacks it is incomplete.
struct Summary {
  exitStatus @0 :Int32;
  wallTime @1 :UInt64;  # nanoseconds
  totals @2 :List(Total);  # one for each event
  regions @3 :List(Region);
  host @4 :List(Fact);  # these three add to the header's
  conditions @5 :List(Fact);
  notes @6 :List(Data);
  statistics @7 :List(Statistic);

  enum Quality {
    exact @0;
    sampled @1;
    estimated @2;
    unverified @3;
    incomplete @4;
  }

  struct Total {
    engine @0 :Data;
    quality @1 :Quality;
    total @2 :UInt64;
    lost @3 :UInt64;
    note @4 :Data;
    modelled @5 :Bool;  # takes the place of `quality`, which then says `estimated` to readers that lack this field
  }

  struct Region {
    name @0 :Data;
    entries @1 :UInt64;
    counts @2 :List(Count);
    scopes @3 :List(UInt32);  # in an exact profile, it owns the rows with these
    lacksLines @4 :Bool;  # some of its functions have path costs and no instruction costs
  }

  struct Count {
    event @0 :UInt16;
    value @1 :UInt64;
  }
}
