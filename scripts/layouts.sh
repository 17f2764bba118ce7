#!/bin/bash
# Fails if a struct that the adapter uses differs between two minor releases of PostgreSQL.
# Usage: layouts.sh PG_CONFIG PG_CONFIG
set -euo pipefail
cd "$(dirname "$0")/.."

# The adapter names most of the structs that it uses. It reaches these only through others.
reached="CustomScanState EquivalenceClass ExprContext FunctionCallInfoBaseData FormData_pg_index
    IndexScanDescData Instrumentation NullableDatum PathTarget PlanState PortalData QueryDesc RangeTblEntry
    RelOptInfo PlannerInfo ScanState Scan SPITupleTable SysScanDescData TableAmRoutine TableScanDescData
    _DestReceiver TupleDescData TupleTableSlotOps TypeCacheEntry Var Const Param HeapTupleData ProjectionInfo"
named=$(grep -rhoE 'pg_sys::[A-Z][A-Za-z_]+' pg_ext/src | cut -d : -f 3)
headers="postgres funcapi access/genam access/relscan access/tableam catalog/objectaccess commands/event_trigger
    commands/trigger executor/execdesc executor/spi nodes/extensible nodes/supportnodes utils/rel utils/typcache"

# A line for the offset of each field, and one for each struct's size.
layouts() {
    # shellcheck disable=SC2086 # A list of words.
    printf '#include "%s.h"\n' $headers |
        clang -x c -w -fsyntax-only -Xclang -fdump-record-layouts-complete - \
            -I "$("$1" --includedir-server)" -idirafter "$("$1" --includedir)" -idirafter scripts/include |
        sed -E 's/ at [^)]*\)/)/' |
        awk -v used="$(xargs <<<"$reached $named")" '
            BEGIN { split(used, names); for (at in names) is_used[names[at]] }
            /Dumping/ { getline; name = $4 }
            name in is_used && /\|   [^ ]|sizeof/ { print name, $0 }' |
        # EState grows at its end in 15. Only the server allocates one.
        grep -vE '^EState .*(sizeof|es_insert_pending_|es_resultrelinfo_extra)'
}

one=$(layouts "$1")
other=$(layouts "$2")
diff <(echo "$one") <(echo "$other")
echo "$(grep -c sizeof <<<"$one") structs agree between $("$1" --version) and $("$2" --version)"
