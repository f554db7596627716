# What only the static program promises. scripts/static/test runs this.

load ../lib/harness

# Runs the program with "root" as its root directory, in which there is nothing but it and what the test has put there.
confined() {
	local user=()

	((EUID == 0)) || user=(--map-root-user)
	unshare "${user[@]}" --root=root /cachepipe "$@"
}

setup() {
	harness_setup
	install -D "$CACHEPIPE" root/cachepipe
	sample_tree root/tree
}

@test "it saves and restores in an empty chroot" {
	confined save --store /store key tree
	confined restore --store /store --fail-on-miss -C out key
	same_tree root/tree root/out/tree
}

@test "it finds the CA certificates of Debian, Red Hat, SUSE and Alpine, and trusts nothing without them" {
	use_nginx tls
	run -1 confined save key tree
	contains "$output" certificate

	for place in ssl/certs/ca-certificates.crt pki/tls/certs/ca-bundle.crt ssl/ca-bundle.pem ssl/cert.pem \
		"ssl/certs/$(openssl x509 -noout -hash -in "$CA_FILE").0"; do
		rm -rf root/etc root/out
		install -D "$CA_FILE" "root/etc/$place"
		confined save --overwrite key tree
		confined restore --fail-on-miss -C out key
		same_tree root/tree root/out/tree
	done
}
