load ../lib/harness

@test "a container's SAS URL serves as a plain HTTP store" {
	use_azurite
	sample_tree tree
	cachepipe save "$SERVER/$AZURE_ACCOUNT/$CONTAINER/one.tar.zst?$(azure_sas)" tree
	equal "$(blobs)" one.tar.zst
}
