"""The commands of Redis that are not in the table, so that a refusal can tell them from typing errors."""

_NAMES = b"""
    acl append arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset
    arnext arop arring arscan arseek arset asking bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos
    blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin cluster copy debug decr decrby delex digest dump
    eval eval_ro evalsha evalsha_ro failover fcall fcall_ro function geoadd geodist geohash geopos georadius
    georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore get getbit getdel getex getrange
    getset hexpire hexpireat hexpiretime hgetdel hgetex hincrbyfloat hotkeys hpersist hpexpire hpexpireat
    hpexpiretime hpttl hrandfield hsetex hstrlen httl incr incrby incrbyfloat increx lastsave latency lcs lindex
    linsert llen lmove lmpop lolwut lpop lpos lpush lpushx lrange lrem lset ltrim memory mget migrate module monitor
    move mset msetex msetnx object pfadd pfcount pfdebug pfmerge pfselftest psetex psubscribe psync publish pubsub
    punsubscribe randomkey readonly readwrite replconf replicaof restore restore-asking rpop rpoplpush rpush rpushx
    sadd save scard script sdiff sdiffstore set setbit setex setnx setrange shutdown sinter sintercard sinterstore
    sismember slaveof slowlog smembers smismember smove sort sort_ro spop spublish srandmember srem sscan ssubscribe
    strlen subscribe substr sunion sunionstore sunsubscribe swapdb sync time touch trimslots unsubscribe vadd vcard
    vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim wait waitaof xack xackdel xadd
    xautoclaim xcfgset xclaim xdel xdelex xgroup xidmprecord xinfo xlen xnack xpending xrange xread xreadgroup
    xrevrange xsetid xtrim
"""
UNSUPPORTED = frozenset(_NAMES.split())
UNSUPPORTED_SUBCOMMANDS = {
    b"CLIENT": b"caching getredir kill no-evict no-touch pause reply tracking trackinginfo unblock unpause".split(),
    b"COMMAND": [b"getkeysandflags"],
    b"CONFIG": [b"resetstat", b"rewrite", b"set"],
}
