# Every kind of store keeps the same contracts, which tools/conformance.c checks.
# A new driver needs a test here, and a use_NAME that starts its server.

load ../lib/harness

conforms() {
	"$@"
	"$TOOLS/conformance" "$CACHEPIPE_STORE"
}

@test "a directory conforms" {
	conforms use_directory
}

@test "nginx conforms" {
	conforms use_nginx
}

@test "WebDAV conforms" {
	conforms use_nginx dav
}

@test "MinIO conforms" {
	conforms use_minio
}

@test "Garage conforms" {
	conforms use_garage
}

@test "Azurite conforms" {
	conforms use_azurite
}

@test "Google's dialect of S3 conforms" {
	conforms use_gcs
}

@test "act's cache server conforms" {
	conforms use_act
}

@test "version 2 of GitHub's cache conforms" {
	conforms use_github
}
