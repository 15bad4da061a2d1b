# How each program is started. A setting that is not given here is the program's default.
# Servers have fixed places: proxies, monitors and collectors are lan10, and their backends lan20 up.

# await HOST PORT
await() {
    timeout 30 ip netns exec $1 sh -c "until ss -Hlntu sport = $2 | grep -q .; do sleep 0.2; done"
}

# clients 'HOST...' KIND RATE TARGET...: each host makes RATE requests a second, on average.
clients() {
    local host
    for host in $1; do on $host /usr/bin/python3 "$SITES/clients.py" $host "${@:2}" & done
}

# every SECONDS 'TARGET...' COMMAND...: a monitor's schedule, which spreads its checks evenly.
# The command has {} in place of the target.
every() {
    local target targets=($2) pause
    pause=$(awk "BEGIN { print $1 / ${#targets[@]} }")
    local command=("${@:3}")
    while :; do
        for target in $2; do
            "${command[@]//\{\}/$target}" &
            sleep $pause
        done
    done &
}

PLUGINS=/usr/lib/nagios/plugins
mkdir pages
for n in {1..40}; do head -c $((n * n * 15 + 300)) /dev/urandom > pages/$n; done

run_lighttpd() {
    cat > lighttpd.conf <<END
server.document-root = "$PWD/pages"
server.bind = "0.0.0.0"
\$SERVER["socket"] == "[::]:80" {}
END
    local host
    for host; do on $host lighttpd -D -f lighttpd.conf & done
    for host; do await $host 80; done
}

# run_haproxy 'SERVER OPTIONS' NUMBER...: the timeouts are Debian's.
run_haproxy() {
    local n
    {
        printf '%s\n' global 'maxconn 2000' defaults 'mode http' 'timeout connect 5s' \
            'timeout client 50s' 'timeout server 50s' 'listen web' 'bind :80' 'balance roundrobin'
        for n in "${@:2}"; do echo "server web$n 10.0.0.$n:80 $1"; done
    } > haproxy.cfg
    on lan10 haproxy -db -f haproxy.cfg &
    await lan10 80
}

run_varnish() {
    on lan10 varnishd -F -j none -n $PWD/varnish -a :80 -b 10.0.0.20:80 -s malloc,32m &
    await lan10 80
}

run_caddy() {
    printf '%s\n' { 'admin off' 'auto_https off' } ':80 {' 'reverse_proxy 10.0.0.20:80' } > Caddyfile
    on lan10 caddy run --config Caddyfile --adapter caddyfile 2> caddy.log &
    await lan10 80
}

run_squid() {
    printf '%s\n' 'http_port 3128' 'http_access allow all' 'pinger_enable off' 'access_log none' \
        'cache_log /dev/null' 'pid_filename none' 'visible_hostname proxy' \
        'max_filedescriptors 4096' > squid.conf
    on lan10 squid -N -f squid.conf &
    await lan10 3128
}

run_tinyproxy() {
    printf '%s\n' 'Port 3128' 'Timeout 600' 'MaxClients 100' 'LogLevel Critical' > tinyproxy.conf
    on lan10 tinyproxy -d -c tinyproxy.conf &
    await lan10 3128
}

as_postgres() { on $1 setpriv --reuid postgres --regid postgres --clear-groups "${@:2}"; }

run_postgres() {
    local programs=(/usr/lib/postgresql/*/bin)
    if [ ! -d database ]; then
        install -d -o postgres database
        as_postgres lan20 $programs/initdb -N -A trust database > /dev/null
        echo 'host all all 10.0.0.0/24 trust' >> database/pg_hba.conf
    fi
    as_postgres lan20 $programs/postgres -D database -h '*' -k '' -F &
    await lan20 5432
    sleep 1
}
stop_postgres() { kill -INT $(head -1 database/postmaster.pid); }

run_pgbouncer() {
    echo '"postgres" ""' > users.txt
    printf '%s\n' [databases] 'postgres = host=10.0.0.20' [pgbouncer] 'listen_addr = *' \
        'listen_port = 5432' 'unix_socket_dir =' 'auth_type = trust' 'auth_file = users.txt' \
        'pool_mode = transaction' > pgbouncer.ini
    as_postgres lan10 pgbouncer -q pgbouncer.ini &
    await lan10 5432
}

run_memcached() { on lan20 memcached -u memcache & await lan20 11211; }
run_beanstalkd() { on lan20 beanstalkd & await lan20 11300; }

run_nats() {
    on $1 nats-server --cluster_name site --cluster nats://0.0.0.0:6222 \
        --routes nats://10.0.0.20:6222,nats://10.0.0.21:6222,nats://10.0.0.22:6222 &
    await $1 4222
}

run_etcd() {
    local at=http://10.0.0.${1#lan}
    on $1 etcd --name $1 --data-dir /var/lib/$1 --listen-peer-urls $at:2380 \
        --initial-advertise-peer-urls $at:2380 --listen-client-urls $at:2379 \
        --advertise-client-urls $at:2379 --initial-cluster \
        lan20=http://10.0.0.20:2380,lan21=http://10.0.0.21:2380,lan22=http://10.0.0.22:2380 \
        2> $1.log &
    await $1 2379
}

# run_knot HOST ZONE...
run_knot() {
    local zone
    mkdir $1
    {
        printf '%s\n' server: '  listen: 0.0.0.0@53' "  rundir: $PWD/$1" database: \
            "  storage: $PWD/$1" log: '  - target: stderr' '    any: warning' zone:
        for zone in "${@:2}"; do printf '%s\n' "  - domain: $zone" "    file: $PWD/${zone}zone"; done
    } > $1.conf
    on $1 knotd -c $1.conf &
    await $1 53
}

# A root server at wan3, and fifty domains, each with a name server at its own address.
run_name_servers() {
    local n start='@ SOA ns admin 1 3600 600 86400 300'
    hosts wan 3
    printf '%s\n' '. 3600 NS ns.' 'ns. 3600 A 198.18.0.3' > hints
    printf '%s\n' "$start" '@ NS ns' 'ns A 198.18.0.3' > .zone
    for n in {1..50}; do
        printf '%s\n' "site$n.example. NS ns.site$n.example." \
            "ns.site$n.example. A 198.18.1.$n" >> .zone
        printf '%s\n' "$start" '@ NS ns' {ns,\*}" A 198.18.1.$n" > site$n.example.zone
    done
    run_knot wan3 .
    run_knot wan2 site{1..50}.example.
}

run_powerdns() {
    printf '%s\n' local-address=10.0.0.53 hint-file=$PWD/hints dnssec=off security-poll-suffix= \
        socket-dir=$PWD disable-syslog=yes > recursor.conf
    on lan53 pdns_recursor --config-dir=$PWD &
    await lan53 53
}

run_bind() {
    cat > /run/named.conf <<END
options { directory "/run"; dnssec-validation no; };
controls {};
zone "." { type hint; file "$PWD/hints"; };
END
    on lan53 named -f -c /run/named.conf &
    await lan53 53
}

run_kea() {
    mkdir -p /run/kea /run/lock/kea
    cat > kea.json <<END
{"Dhcp4": {
    "interfaces-config": {"interfaces": ["eth0"]},
    "lease-database": {"type": "memfile", "persist": false},
    "subnet4": [{"subnet": "10.0.0.0/24", "pools": [{"pool": "10.0.0.100 - 10.0.0.250"}]}]
}}
END
    on lan10 kea-dhcp4 -c kea.json > kea.log &
    await lan10 67
}

run_isc_dhcpd() {
    echo 'authoritative; subnet 10.0.0.0 netmask 255.255.255.0 { range 10.0.0.100 10.0.0.250; }' \
        > dhcpd.conf
    touch dhcpd.leases
    on lan10 dhcpd -f -q -cf $PWD/dhcpd.conf -lf $PWD/dhcpd.leases --no-pid eth0 &
    await lan10 67
}

switch_off() {
    local host
    for host; do printf '%s\n' 'address flush dev eth0' 'link set eth0 down' | ip -n $host -b -; done
}

# boot SECONDS HOST...: each comes up at some time within SECONDS, and asks for a lease.
boot() {
    local host
    printf '%s\n' '#!/bin/sh' \
        '[ -z "$new_ip_address" ] || ip address replace $new_ip_address/24 dev eth0' > bound
    chmod +x bound
    for host in "${@:2}"; do
        local delay=$((RANDOM % $1)).$((RANDOM % 10))$((RANDOM % 10))
        {
            sleep $delay
            ip -n $host link set eth0 up
            on $host dhclient -d -q -cf /dev/null -sf $PWD/bound -lf $PWD/$host.leases --no-pid eth0
        } &
    done
}

run_radvd() {
    echo 'interface eth0 { AdvSendAdvert on; prefix fd00::/64 {}; };' > radvd.conf
    on lan1 radvd -n -m stderr -C radvd.conf -p $PWD/radvd.pid &
}

run_snmpd() {
    local host
    echo 'rocommunity public' > snmpd.conf
    for host; do MIBS= on $host snmpd -f -C -c snmpd.conf -Lf /dev/null & done
    for host; do await $host 161; done
}

run_monit() {
    local n
    {
        echo 'set daemon 10'
        for n; do
            echo "check host web$n with address 10.0.0.$n"
            echo 'if failed ping then alert if failed port 80 then alert'
        done
    } > monitrc
    chmod 600 monitrc
    on lan10 monit -I -c monitrc &
}

# run_syslog_ng HOST SOURCE DESTINATION
run_syslog_ng() {
    printf '%s\n' '@version: 3.38' 'options { use-dns(no); };' \
        "log { source { $2; }; destination { $3; }; };" > $1.conf
    on $1 syslog-ng -F --no-caps -f $PWD/$1.conf -R $PWD/$1.state -p $PWD/$1.pid -c $PWD/$1.ctl &
}
collect_logs() { run_syslog_ng lan10 "network(transport($1) port(514))" 'file("/dev/null")'; }

# send_logs TRANSPORT RATE HOST...
send_logs() {
    local host
    for host in "${@:3}"; do
        run_syslog_ng $host "unix-dgram(\"$PWD/$host.socket\")" \
            "network(\"10.0.0.10\" transport($1) port(514))"
        clients $host log $2 $PWD/$host.socket
    done
}

# run_keepalived HOST PRIORITY: the two routers of a pair share 10.0.0.100.
run_keepalived() {
    printf '%s\n' 'vrrp_instance web {' 'interface eth0' 'virtual_router_id 7' "priority $2" \
        'virtual_ipaddress {' 10.0.0.100/24 } } > $1.conf
    on $1 keepalived -n -l -P -f $PWD/$1.conf -p $PWD/$1.pid -r $PWD/$1-vrrp.pid &
}

# Routers that run OSPF with BFD, and a full mesh of BGP.
run_bird() {
    local n peer
    for n; do
        {
            echo "router id 10.0.0.$n; protocol device {} protocol bfd {}"
            echo 'protocol ospf { area 0 { interface "eth0" { hello 1; wait 2; dead 4; bfd; }; }; }'
            echo 'protocol static { ipv4;'
            seq -f "route 172.$n.%g.0/24 blackhole;" 200
            echo '}'
            for peer; do
                ((peer == n)) || echo "protocol bgp { local as 650$n; bfd;
                    neighbor 10.0.0.$peer as 650$peer; ipv4 { import all; export all; }; }"
            done
        } > bird$n.conf
        on lan$n bird -f -c bird$n.conf -s bird$n.ctl &
    done
}

# Each tunnel joins lan10, as 172.16.0.1, to wan2, as 172.16.0.2.
wireguard_end() {
    on $1 wireguard-go -f wg$2 &
    until [ -S /run/wireguard/wg$2.sock ]; do sleep 0.1; done
    on $1 wg set wg$2 listen-port 51820 private-key key$2 \
        peer $(wg pubkey < key$((3 - $2))) endpoint $3:51820 allowed-ips 172.16.0.0/24
    ip -n $1 address add 172.16.0.$2/24 dev wg$2
    ip -n $1 link set wg$2 up
}
run_wireguard() {
    (umask 77; wg genkey > key1; wg genkey > key2)
    wireguard_end lan10 1 198.18.0.2
    wireguard_end wan2 2 10.0.0.10
}

run_openvpn() {
    local shared='--dev tun --secret key --cipher AES-256-CBC --auth SHA256 --ping 10 --verb 0'
    openvpn --genkey secret key
    on wan2 openvpn $shared --ifconfig 172.16.0.2 172.16.0.1 &
    await wan2 1194
    on lan10 openvpn $shared --ifconfig 172.16.0.1 172.16.0.2 --remote 198.18.0.2 &
    await lan10 1194
}

# camera HOST ADDRESS: about 1.5 Mbit/s of video in RTP.
camera() {
    on $1 gst-launch-1.0 -q videotestsrc is-live=true pattern=snow \
        ! video/x-raw,format=I420,width=160,height=120,framerate=15/1 ! jpegenc quality=70 \
        ! rtpjpegpay ! udpsink host=$2 port=5600 &
}
viewer() { on $1 gst-launch-1.0 -q udpsrc port=5600 "${@:2}" ! fakesink & await $1 5600; }

run_vsftpd() {
    mkdir -p /run/vsftpd/empty
    printf '%s\n' listen=YES anonymous_enable=YES anon_root=$PWD/pages seccomp_sandbox=NO \
        secure_chroot_dir=/run/vsftpd/empty no_anon_password=YES > vsftpd.conf
    on lan20 vsftpd $PWD/vsftpd.conf &
    await lan20 21
}

# attack 'HOST...' COMMAND...: the hosts run it together, after some seconds of ordinary use.
attack() {
    local host jobs=()
    for host in $1; do [ -e /run/netns/$host ] || hosts lan ${host#lan}; done
    [ -n "$recorder" ] || record
    sleep ${CALM_SECONDS:-7}
    for host in $1; do
        on $host timeout -k 1 ${SECONDS_OF_ATTACK:-5} "${@:2}" &
        jobs+=($!)
    done
    wait "${jobs[@]}" || true
    sleep 1
}

# shop WORKERS SECONDS [KIND [ADDRESS]]: shop.py behind nginx, and three visitors.
shop() {
    hosts lan 20 {101..103}
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop \
        -keyout shop.pem -out shop.crt 2> /dev/null
    cat > nginx.conf <<END
daemon off; master_process off; pid nginx.pid; events { worker_connections 2000; }
http { access_log off; upstream shop { server 127.0.0.1:8000; keepalive 100; }
    server { listen [::]:80 ipv6only=off; listen 443 ssl http2;
        ssl_certificate shop.crt; ssl_certificate_key shop.pem; ssl_protocols TLSv1.2 TLSv1.3;
        location / {
            proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection ""; } } }
END
    mkdir -p /var/lib/nginx
    on lan20 /usr/bin/python3 "$SITES/shop.py" 8000 $1 $2 &
    on lan20 nginx -e stderr -p $PWD -c nginx.conf &
    await lan20 8000; await lan20 80
    clients "$(echo lan{101..103})" ${3:-page} 4 ${4:-10.0.0.20}
}
for n in {1..600}; do echo "pw$((RANDOM ** (1 + n % 3)))"; done > passwords

# Mosquitto, and a sensor that knows its password.
broker() {
    hosts lan 20 101
    mosquitto_passwd -b -c accounts ann sesame
    printf '%s\n' 'listener 1883' 'user root' 'password_file accounts' 'log_dest none' > broker.conf
    on lan20 mosquitto -c broker.conf &
    await lan20 1883
    every 0.5 heat on lan101 mosquitto_pub -h 10.0.0.20 -u ann -P sesame -t {} -m 21
}

# name_server [RATE]: Knot at lan53, whose line may be slow, and three clients.
name_server() {
    hosts lan 53 {101..103}
    printf '%s\n' '@ SOA ns admin 1 3600 600 86400 300' '@ NS ns' {ns,\*}' A 10.0.0.53' \
        > shop.example.zone
    run_knot lan53 shop.example.
    [ -z "$1" ] || on lan53 tc qdisc add dev eth0 root tbf rate $1 burst 4k latency 300ms
    clients "$(echo lan{101..103})" name 6 shop.example
}
random_names() { shuf -i 1-999999999 -n 20000 | sed "s/.*/x&.$1.example A/" > names; }

# run_dnsmasq HOST FIRST LAST
run_dnsmasq() {
    on $1 dnsmasq -k -C /dev/null --port=0 --no-ping --leasefile-ro --pid-file= \
        --dhcp-range=10.0.0.$2,10.0.0.$3 &
    await $1 67
}

# lease NUMBER...: new hosts ask in turn.
lease() {
    local n
    for n; do hosts lan $n; on lan$n busybox udhcpc -f -q -n -s /bin/true -i eth0; sleep 1; done
}

# A tunnel from lan66, as 172.16.0.66, to lan20, as 172.16.0.20, through which pages are fetched.
vxlan() {
    local n
    hosts lan 20 66
    for n in 20 66; do
        ip -n lan$n link add inner up type vxlan id 7 dstport 4789 remote 10.0.0.$((86 - n))
        ip -n lan$n address add 172.16.0.$n/24 dev inner
        on lan$n ethtool -K inner tx off > /dev/null
    done
    run_lighttpd lan20
    clients lan66 page 4 172.16.0.20
}
