#pragma once

namespace tally::process {

// Goes on in a child, in a session of its own, and leaves this process behind to pass on signals and the exit status.
// If the one that the user knows is killed, even by SIGKILL, the child gets SIGTERM and can undo its work.
// Call it before any thread is started.
void continue_behind_stand_in();

}  // namespace tally::process
