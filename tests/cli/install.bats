# Not under sanitizers: it builds a program of its own.
# What users get: the committed tree, cloned, built and installed away from this checkout.

load ../lib/harness

# Clones and builds once for the whole file, without optimising, which would take most of the time.
enter_clone() {
	need git make
	[[ -e $ROOT/.git ]] || impossible 'this is not a git checkout'
	if [[ ! -e $SUITE/clone ]]; then
		git config --global safe.directory '*'
		git clone -q "file://$ROOT" "$SUITE/clone"
	fi
	cd "$SUITE/clone" || return
	make -s -j "$(nproc)" CFLAGS=-O0
}

saves_and_restores() {
	cd "$SCRATCH/work" || return
	sample_tree tree
	mkdir out
	as_user "$1" save key tree
	as_user "$1" restore --fail-on-miss -C out key
	same_tree tree out/tree
}

@test "make install gives a working program, manuals and completions, and uninstall removes them" {
	enter_clone
	make -s install DESTDIR="$SCRATCH/staged root" PREFIX=/opt/cachepipe
	prefix="$SCRATCH/staged root/opt/cachepipe"
	saves_and_restores "$prefix/bin/cachepipe"
	for file in man/{man1/cachepipe.1,man5/cachepipe-format.5,man7/cachepipe-{ci,stalls}.7} \
		bash-completion/completions/cachepipe zsh/site-functions/_cachepipe fish/vendor_completions.d/cachepipe.fish; do
		grep -q cachepipe "$prefix/share/$file"
	done

	make -s -C "$SUITE/clone" uninstall DESTDIR="$SCRATCH/staged root" PREFIX=/opt/cachepipe
	equal "$(find "$prefix" -type f)" ''
}

@test "the Debian package installs where its dependencies are, and only there" {
	command -v dpkg >/dev/null || impossible 'this system does not use dpkg'
	need dpkg-shlibdeps
	enter_clone
	make -s deb
	for library in libarchive libcurl libexpat libjansson libssl libzstd; do
		contains "$(dpkg-deb --field build/cachepipe_*.deb Depends)" "$library"
	done

	mkdir -p "$SCRATCH"/{bare,full}/var/lib/dpkg
	cp /var/lib/dpkg/status "$SCRATCH/full/var/lib/dpkg"
	install=(dpkg --force-not-root --log=/dev/null --install)
	run -1 "${install[@]}" --root="$SCRATCH/bare" build/cachepipe_*.deb
	contains "$output" 'dependency problems'
	run -0 "${install[@]}" --root="$SCRATCH/full" build/cachepipe_*.deb
	saves_and_restores "$SCRATCH/full/usr/bin/cachepipe"
}

@test "the source archive holds the whole committed tree" {
	enter_clone
	make -s dist
	tar -xzf build/cachepipe-*.tar.gz -C "$SCRATCH/work"
	diff -r --exclude=.git --exclude=build . "$SCRATCH"/work/cachepipe-*
}

@test "quickstart shows both stall lines and leaves nothing in the store" {
	enter_clone
	sample_tree "$SCRATCH/tree"
	run -0 scripts/quickstart "$SCRATCH/tree"
	contains "$output" 'Packed and uploaded'
	contains "$output" 'Downloaded and unpacked'
	contains "$output" 'The trees are the same'
	equal "$(output_of cachepipe ls --json | jq length)" 0
}
