# shellcheck shell=bash
# Two ordinary users, played by root. Neither needs an account.

USER_ID=61001 OTHER_ID=61002

# as UID COMMAND...
as() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# Hands $WORK to the user, mounts storage that checks permissions, and makes $HITHER run as that
# user from a copy, since the build directory may be out of reach.
become_user() {
    require root setpriv
    chmod 755 "$FILE_DIR" "$WORK"
    mkdir "$WORK"/{bin,lib}
    cp "$BUILD_DIR/bin/hither" "$WORK/bin"
    cp "$BUILD_DIR"/lib/*.so "$WORK/lib"
    cp -r "$SUPPORT" "$WORK/support"
    printf '#!/bin/bash\nexec setpriv --reuid %d --regid %d --clear-groups %q "$@"\n' \
        "$USER_ID" "$USER_ID" "$WORK/bin/hither" >"$WORK/as-user"
    chmod -R a+rX,u+x "$WORK"/{bin,lib,support,as-user}
    chown -R "$USER_ID:$USER_ID" "$WORK"
    export HITHER=$WORK/as-user SUPPORT=$WORK/support
    mount_storage allow_other,default_permissions
}

# The line of /proc/sysvipc/shm for the shared index whose address is in FILE, as "MODE UID".
shm_rights() {
    local segment
    segment=$((16#$(cut -d. -f1 "$1")))
    awk -v id="$segment" '$2 == id { print substr($3, length($3) - 2), $8 }' /proc/sysvipc/shm
}

export OTHER_ID
