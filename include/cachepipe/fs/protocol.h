/*
 * How processes share a tree: any number of saves and restores, of several users, on one host or on several,
 * any of which may be killed at any moment. Whatever one of them has seen, it checks again when it acts.
 *
 * The living and the dead (share/claim.h)
 *
 *   A claim is a file that says "a process is at work here". Its maker keeps it locked, on a descriptor that
 *   is open for writing, and records in it who can see that lock. A claim whose lock is held is alive. One
 *   whose lock is free is dead only to those who would have seen the lock: on a local file system everyone,
 *   and on NFS the users of the same mount. For all others it is a lease, which its maker renews every few
 *   seconds, and which dies when it has not been renewed for long.
 *
 * Staging (write/stage_dir.h, write/write.h)
 *
 *   A restore builds its tree in a private stage directory, which holds a claim. Saves and --clean pass over
 *   such directories. Whoever finds one that is dead, in or above its own PATHs, removes it. Since a cleaner
 *   knows none of this, a restore counts what is staged against what it wrote before it shows any of it.
 *
 * Markers (share/marker.h, share/turn.h)
 *
 *   A PATH that is absent appears by one rename. Anything that takes more steps is done under a marker: a
 *   claim in the directory that changes, which lists what it covers. That is the directory with all below it,
 *   for a merge; or some of the files in it, for PATHs that are files.
 *
 *   A live marker is a restore's turn. The restore places all its markers, and then looks for live ones above
 *   and below them. If it meets one, it takes its own away, waits and starts again; so nobody waits while
 *   holding a turn, and there is no deadlock. Saves, and restores that miss, wait for a live marker too.
 *
 *   A dead marker says that what it covers is half restored: a save refuses that, and a restore that misses
 *   exits 4. Only a restore that has put all of that right removes it. One of a deeper PATH has not, nor one
 *   with excludes of its own, unless they are those of the restore that was cut short.
 *
 *   A marker above a PATH counts only if a restore of that PATH could have left it: not a stranger's in /tmp.
 *
 * Restores that only add (write/add.h)
 *
 *   These replace nothing, so each unit appears by a rename that fails if its name is taken, and needs no
 *   marker. They put nothing right either: a dead marker in their PATHs makes them exit 4.
 *
 * Modes and times of directories (share/latch.h)
 *
 *   To put something into a read-only directory, its owner opens it up for a moment, and a stage directory or
 *   a marker leaves its mtime as it was. Such moments exclude each other by a latch on the directory.
 *
 * Saves (read/watch.h)
 *
 *   A save writes nothing into its tree, and makes nobody wait. It notes each directory as it lists it, and
 *   looks at them all again before it ends the archive. If a restore has been there, it starts again. If a
 *   PATH is gone, or much of one, it fails. The files that a build adds, changes or removes meanwhile are no
 *   obstacle: each is saved whole or not at all.
 */
#pragma once

#define MARKER_NAME ".cachepipe-incomplete"
#define STAGE_DIR_PREFIX ".cachepipe-stage-"
