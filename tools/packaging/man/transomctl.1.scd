transomctl(1)

# NAME

transomctl - look after Transom's cache of translated code

# SYNOPSIS

*transomctl* _COMMAND_ [_OPTION_...]

# DESCRIPTION

Each command acts on the cache that *transom*(1) would use: _$TRANSOM_CACHE_DIR_, or else the system's, or else
_~/.cache/transom_.

A command that needs the daemon fails, and names the cause, if the daemon is stopped by a signal or does not answer
for 20 seconds. *wait* and *prewarm* take as long as their work does, unless it makes no progress for two minutes.

# OPTIONS

*--help*
	Print a summary and exit. After a command, it explains that command.

*--version*
	Print the version and exit.

# COMMANDS

## status

Show the daemon, its queue and hit rate, the cache's size and its biggest images.

*--json*
	Print JSON.

## prewarm [PATH...]

Translate programs or folders, with their interpreters and libraries, on every core. It can be interrupted, and skips
what is current. It fails if a module's translation does not fit its image, or if the cache cannot hold them all.

*--root* _DIR_
	The paths are inside this unpacked x86-64 tree. With no paths, all of it is translated.

*--image* _REF_
	The paths are inside this container image. With no paths, all of it is translated. _REF_ is a registry reference, an
	OCI layout, an archive, *docker-daemon:*_NAME_*:*_TAG_ or *containers-storage:*_NAME_. It needs *skopeo*(1), and for
	the system cache, root.

*--profile* _ARCHIVE_
	With *--image*, translate only the modules in this archive from *export*, and of a huge one only the functions that
	ran. It may be repeated.

*--insecure*
	Accept plain HTTP, or any certificate, from the registry.

*--level* _LEVEL_
	The Arm features to use: *base*, *crypto*, *v8.2*, *v8.5*, *v8.5-ldapur*, *v8.7* or *v8.7-ldapur*. The default is this machine's.

*--only* _ORDERING_
	Translate only for single-threaded processes (*solo*), threaded ones (*ordered*), or threaded ones on a processor
	with hardware TSO (*tso*).

*--files-from* _FILE_
	Also translate the programs and libraries among the paths in _FILE_, one a line. *-* is standard input.

*--configured*
	Also translate the *prewarm* paths of *transom.conf*(5).

*--idle*
	Work at the lowest priority, and only while no guest needs the daemon.

*--json*
	Print the totals as JSON.

## wait

Start pending translations at once, and return when they are done. It fails if any of them does.

## stop

End the daemon. It starts again when it is needed. Only root may stop the system service.

## gc

Remove other versions' images, and the least recently used past the size limit.

*--size* _SIZE_
	Trim to this size instead, such as *500M*. *0* empties the cache.

## verify

Translate everything again, compare, and remove what differs.

*--json*
	Print JSON.

## export ARCHIVE [MODULE...]

Write the images to a tar file, which is compressed if its name ends in *.gz*, *.xz*, *.zst* or *.bz2*. *-* is standard
output. A file of that name is replaced only once the new one is whole. From the system cache, only public images are
written.

Each _MODULE_ chooses what to write: a file with the module's bytes, or a folder or shell pattern for the path that it
first ran from.

*--containers*
	Also write what containers ran. Only root may.

## import ARCHIVE

Add an archive's images; *-* is standard input. The modules of another version's archive are translated again. Images
are code that users will run, so only root or the cache's owner may import.

## push IMAGE

Store the cache's translations of a container image in its registry, with *skopeo*(1), and print the digests of the image
and of each level's artifact. Run *prewarm --image* first.

*--level* _LEVEL_
	Only for *base*, *crypto*, *v8.2*, *v8.5*, *v8.5-ldapur*, *v8.7* or *v8.7-ldapur*. The default is each that the cache has.

*--repository* _NAME_
	Where the translations are kept. The default is the image's repository.

*--insecure*
	Accept plain HTTP, or any certificate, from the registry.

## pull IMAGE

Install the translations that *push* stored for this image, build and level. They are code that containers will run, so
only root or the cache's owner may pull, and only from a *registry* of *transom.conf*(5). After a failure the cache is
sound, and what it lacks is translated as it runs.

*--artifact* _DIGEST_
	Accept only this artifact. Repeat it for each level.

*--level* _LEVEL_
	For *base*, *crypto*, *v8.2*, *v8.5*, *v8.5-ldapur*, *v8.7* or *v8.7-ldapur*. The default is this machine's.

*--config* _FILE_
	Read the *registry* lines from _FILE_.

*--repository* _NAME_
	Where the translations are kept. The default is the image's repository.

*--insecure*
	Accept plain HTTP, or any certificate, from the registry.

## metrics

Print the daemon's and the cache's figures in Prometheus's text format. It counts only the stores that you may read.

## inspect [FILE [FUNCTION]]

Show how a function of an x86-64 or i386 program or library is translated. _FUNCTION_ is a symbol or a hexadecimal address, and
by default the entry point.

*--bytes* _HEX_
	Translate this machine code instead of a file.

*--i386*
	With *--bytes*, the code is 32-bit.

*--before* _PASS_, *--after* _PASS_
	Show the intermediate representation before or after this pass. *transomctl inspect --help* lists the passes.

*--level* _LEVEL_
	The Arm features to use: *base*, *crypto*, *v8.2*, *v8.5*, *v8.5-ldapur*, *v8.7* or *v8.7-ldapur*. The default is this machine's.

*--ordered*
	Show the code that a threaded process runs.

*--tso*
	The same, where the processor has hardware TSO.

*--no-address-pass*
	Leave out the address-generation pass.

*--dot*
	Draw the control-flow graph, for Graphviz.

*--check*
	List what would stop the program: missing libraries and symbol versions, and instructions that the guest processor lacks,
	unless a test of the processor comes before them. The status is 1 if there is any.

*--root* _DIR_
	With *--check*, the unpacked x86-64 tree that the file is in.

*--opcodes*
	List every op of the intermediate representation, and every machine opcode.

*--json*
	Print JSON.

## doctor

Check binfmt_misc, the settings, the socket, the cache's mount, the page size, guest libraries and host features, and
say how to fix each.

*--json*
	Print JSON.

# EXIT STATUS

0 for success, 1 for a failure or a finding, 2 for a wrong command line.

# SEE ALSO

*transom*(1), *transom.conf*(5), *transomd*(8)
