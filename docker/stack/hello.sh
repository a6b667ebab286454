echo "user: $(id)"
echo "network: $(ls /sys/class/net | xargs), with $(grep -vc ^Iface /proc/net/route) routes"
echo >>~/runs
echo "runs in this home: $(wc -l <~/runs)"
