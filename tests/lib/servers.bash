# Real servers on loopback. Each is started by the first test that uses it, and serves the whole suite.
# shellcheck disable=SC2034 # The variables are for the tests.

# In the form that Garage insists on.
S3_KEY=GK0123456789abcdef01234567
S3_SECRET=5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2
S3_REGION=us-east-1
HTTP_TOKEN=sesame-4f1d9c

# Below the range that the kernel hands to clients, so that it is still free when the server binds it.
free_port() {
	local port

	while :; do
		port=$((20000 + SRANDOM % 12000))
		if ! (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && mkdir "$SUITE/port.$port" 2>/dev/null; then
			echo "$port"
			return
		fi
	done
}

# Has start_NAME run once in the folder $SUITE/NAME, and takes over the variables that it printed.
shared_server() {
	local home=$SUITE/$1

	mkdir -p "$home"
	(
		flock 9
		if [[ ! -e $home/variables ]]; then
			cd "$home" || exit
			HOME=$home TMPDIR=$home "start_$1" >variables.new
			mv variables.new variables
		fi
	) 9>"$home/lock"
	# shellcheck source=/dev/null
	source "$home/variables"
}

# launch COMMAND...: starts a server that lasts as long as the suite.
launch() {
	detach "$SUITE/pids" "$@" >log 2>&1
}

# await COMMAND...: waits until the command finds the server ready.
await() {
	eventually "$@" &>/dev/null || fail "the server did not start: $(cat log)"
}

start_minio() {
	local address

	address=127.0.0.1:$(free_port)
	MINIO_ROOT_USER=$S3_KEY MINIO_ROOT_PASSWORD=$S3_SECRET MINIO_SITE_REGION=$S3_REGION \
		MINIO_DOMAIN=s3.localhost MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
		launch minio server --quiet --address "$address" --certs-dir certs data
	await curl -qf "http://$address/minio/health/cluster"
	echo "MINIO=http://$address"
}

start_garage() {
	local address rpc
	local -x GARAGE_CONFIG_FILE=$PWD/garage.toml

	address=127.0.0.1:$(free_port)
	rpc=127.0.0.1:$(free_port)
	cat >garage.toml <<-END
		metadata_dir = "$PWD/meta"
		data_dir = "$PWD/data"
		db_engine = "sqlite"
		replication_factor = 1
		compression_level = "none"
		rpc_bind_addr = "$rpc"
		rpc_public_addr = "$rpc"
		rpc_secret = "$S3_SECRET"
		[s3_api]
		api_bind_addr = "$address"
		s3_region = "$S3_REGION"
	END
	launch garage server
	await garage status
	{
		garage layout assign -z here -c 100G "$(garage node id -q | cut -d@ -f1)"
		garage layout apply --version 1
		garage key import --yes -n tests "$S3_KEY" "$S3_SECRET"
		garage key allow --create-bucket "$S3_KEY"
	} &>setup.log
	echo "GARAGE=http://$address"
}

make_certificates() {
	local new=(openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1)

	"${new[@]}" -subj '/CN=cachepipe test CA' -keyout ca.key -out ca.pem
	"${new[@]}" -subj /CN=127.0.0.1 -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
		-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
	"${new[@]}" -subj /CN=agent -keyout client.key -out client.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE
}

start_nginx() {
	local kind port module=/usr/lib/nginx/modules/ngx_http_dav_ext_module.so
	local index='autoindex on; autoindex_format json;'
	local -A settings=(
		[NGINX]=$index
		[NGINX_TLS]=$index
		[NGINX_BEARER]="$index if (\$http_authorization != 'Bearer $HTTP_TOKEN') { return 401; }"
		[NGINX_NO_INDEX]=''
		[NGINX_CLIENT_CERT]="$index ssl_client_certificate ca.pem; ssl_verify_client on;"
		[NGINX_NO_RANGES]="$index max_ranges 0;"
	)

	make_certificates 2>openssl.log
	mkdir -p root
	: >modules.conf
	if [[ -e $module ]]; then
		echo "load_module $module;" >modules.conf
		settings[NGINX_DAV]='dav_ext_methods PROPFIND OPTIONS;'
	fi
	for kind in "${!settings[@]}"; do
		port=$(free_port)
		if [[ $kind == NGINX_TLS || $kind == NGINX_CLIENT_CERT ]]; then
			echo "server { listen 127.0.0.1:$port ssl; ${settings[$kind]}" \
				"location ~ ^/to-http/(\\d+)(/.*) { return 307 http://127.0.0.1:\$1\$2; } }" >&4
			echo "$kind=https://127.0.0.1:$port"
		else
			echo "server { listen 127.0.0.1:$port; ${settings[$kind]} }" >&4
			echo "$kind=http://127.0.0.1:$port"
		fi
	done 4>servers.conf
	cp "$ROOT/tests/lib/nginx.conf" .
	launch nginx -p "$PWD" -c nginx.conf -e stderr
	await test -s nginx.pid
}

fresh_name() {
	echo "t$SRANDOM$SRANDOM"
}

use_directory() {
	export CACHEPIPE_STORE=$SCRATCH/store
}

use_s3() {
	export AWS_ENDPOINT_URL=$1 AWS_REGION=$S3_REGION
	export AWS_ACCESS_KEY_ID=$S3_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET
	SERVER=$1
	BUCKET=$(fresh_name)
	s3 PUT '' >/dev/null
	export CACHEPIPE_STORE=s3://$BUCKET/cache
}

use_minio() {
	need minio curl
	shared_server minio
	use_s3 "$MINIO"
}

use_garage() {
	need garage curl
	shared_server garage
	use_s3 "$GARAGE"
}

# use_nginx [tls|client-cert|bearer|dav|no-index|no-ranges]
use_nginx() {
	local variable=NGINX${1:+_${1^^}} prefix

	need nginx openssl
	shared_server nginx
	variable=${variable//-/_}
	[[ $variable != NGINX_DAV || -n ${NGINX_DAV:-} ]] || missing "nginx's dav-ext module"
	prefix=$(fresh_name)
	SERVER=${!variable:?no such kind of nginx}
	CA_FILE=$SUITE/nginx/ca.pem
	NGINX_DIR=$SUITE/nginx/root/$prefix
	export CACHEPIPE_STORE=$SERVER/$prefix
}

# presign METHOD OBJECT: a URL for an object in the test's bucket, through the relay if there is one.
presign() {
	AWS_ACCESS_KEY_ID=$S3_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET AWS_REGION=$S3_REGION \
		helper presign "$1" "$AWS_ENDPOINT_URL/$BUCKET/$2"
}

# s3 METHOD OBJECT[?QUERY] [CURL-OPTION...]: a request to the test's bucket, past any relay.
s3() {
	curl -q -sS --noproxy '*' --fail-with-body -X "$1" "${@:3}" "$(AWS_ENDPOINT_URL=$SERVER presign "$1" "$2")"
}

# The names of the bucket's first 1,000 objects, and of its unfinished uploads.
s3_objects() {
	s3_list '?list-type=2' Key
}

s3_uploads() {
	local key id

	# MinIO lists the uploads of all its buckets, so ask whether each is in this one.
	while read -r key; do
		if ! read -r id || s3 GET "$key?uploadId=$id" &>/dev/null; then
			echo "$key"
		fi
	done < <(s3_list '?uploads' 'Key|UploadId')
}

# Prints some elements of a listing. A failure is printed too, lest it pass for an empty listing.
s3_list() {
	local listing

	listing=$(s3 GET "$1") || echo "cannot list $1"
	grep -oP "<($2)>\K[^<]*" <<<"$listing" || true
}
