transomctl(1)

# NAME

transomctl - look after Transom's cache of translated code

# SYNOPSIS

*transomctl* _COMMAND_ [_OPTION_...]

# DESCRIPTION

Each command acts on the cache that *transom*(1) would use, and explains its options with *--help*.

*status* [*--json*]
	Show the daemon, its queue and hit rate, the cache's size and its biggest images.

*prewarm* [*--root* _DIR_] [*--level* _LEVEL_] [_PATH_...]
	Translate programs or folders, with their interpreters and libraries, on every core.
	It can be interrupted, and skips what is current.
	With *--root*, paths are inside that unpacked tree; with none, all of it is translated.
	_LEVEL_ is *base*, *crypto*, *v8.2*, *v8.5* or *v8.5-ldapur*.

*wait*
	Return when no translation is pending.

*stop*
	End the daemon. It starts again when it is needed. Only root may stop the system service.

*gc* [*--size* _SIZE_]
	Remove other versions' images, and the least recently used past the size limit.

*verify* [*--json*]
	Translate everything again, compare, and remove what differs.

*export* _ARCHIVE_
	Write the images to a tar file. From the system cache, only public ones are written.

*import* _ARCHIVE_
	Add an archive's images. They are code that users will run, so only root or the cache's owner may.

*inspect*
	Show how a piece of x86-64 code is translated.

*doctor* [*--json*]
	Check binfmt_misc, the settings, the socket, the cache's mount, the page size, guest libraries and host
	features, and say how to fix each.

# EXIT STATUS

0 for success, 1 for a failure or a finding, 2 for a wrong command line.

# SEE ALSO

*transom*(1), *transom.conf*(5), *transomd*(8)
