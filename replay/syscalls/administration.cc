// Namespaces, mounts, sandboxes and keys, the calls that need privileges, and those that the kernel has dropped.
#include <linux/keyctl.h>
#include <linux/seccomp.h>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr uint32_t ustat_size = 32;
constexpr uint32_t longest_file_system_name = 256;
constexpr uint32_t largest_quota_answer = 256;
constexpr uint32_t largest_key_result = 4096;

constexpr Argument attribute_length = in_out<uint32_t>();

constexpr Syscall keyctl_row(Operation code, Argument second = {}, Argument third = {}, Argument fourth = {},
                             Argument fifth = {}) {
  return {{SYS_keyctl, code}, {operation(), second, third, fourth, fifth}};
}

// clang-format off
constexpr Syscall administration_rows[] = {
    // Namespaces and mounts.
    {SYS_unshare},
    {SYS_setns, {fd}},
    {SYS_sethostname, {in(by_argument(1))}},
    {SYS_setdomainname, {in(by_argument(1))}},
    {SYS_chroot, {path}},
    {SYS_pivot_root, {path, path}},
    {SYS_mount, {text, path, text}},
    {SYS_umount2, {path}},
    {SYS_mount_setattr, {fd, path, value, in(by_argument(4))}},
    {SYS_move_mount, {fd, path, fd, path}},
    {SYS_open_tree, {fd, path}},
    {newer::open_tree_attr, {fd, path, value, in(by_argument(4))}},
    {SYS_fsopen, {text}},
    {SYS_fspick, {fd, path}},
    {SYS_fsconfig, {fd, value, text}},
    {SYS_fsmount, {fd}},
    {newer::statmount, {value, out(by_argument(2))}},
    {newer::listmount, {value, out(by_result(2, sizeof(uint64_t)))}},
    {SYS_ustat, {value, out(bytes(ustat_size))}},
    {SYS_sysfs, {value, value, out(at_most(longest_file_system_name))}},
    {SYS_quotactl, {value, path, value, out(at_most(largest_quota_answer))}},
    {SYS_quotactl_fd, {fd, value, value, out(at_most(largest_quota_answer))}},

    // Sandboxes. What a filter does to later calls is in replay/schedule/sandbox.h.
    {SYS_seccomp, {operation(), value, guessed}, guessing},
    {{SYS_seccomp, NAMED(SECCOMP_SET_MODE_STRICT)}, {operation()}},
    {{SYS_seccomp, NAMED(SECCOMP_SET_MODE_FILTER)}, {operation()}},
    {{SYS_seccomp, NAMED(SECCOMP_GET_ACTION_AVAIL)}, {operation(), value, in<uint32_t>()}},
    {{SYS_seccomp, NAMED(SECCOMP_GET_NOTIF_SIZES)}, {operation(), value, out<seccomp_notif_sizes>()}},
    {SYS_landlock_create_ruleset, {in(by_argument(1))}},
    {SYS_landlock_add_rule, {fd}},
    {SYS_landlock_restrict_self, {fd}},
    {newer::lsm_get_self_attr, {value, out(sized(Extent::by_length, 2)), attribute_length}, writes_on_failure},
    {newer::lsm_set_self_attr, {value, in(by_argument(2))}},
    {newer::lsm_list_modules, {out(sized(Extent::by_length, 1)), attribute_length}, writes_on_failure},

    // Keys. The operations that have no row write nothing.
    {SYS_add_key, {text, text, in(by_argument(3))}},
    {SYS_request_key, {text, text, text}},
    {SYS_keyctl, {operation()}},
    keyctl_row(NAMED(KEYCTL_DESCRIBE), value, out(by_result(3))),
    keyctl_row(NAMED(KEYCTL_READ), value, out(by_result(3))),
    keyctl_row(NAMED(KEYCTL_GET_SECURITY), value, out(by_result(3))),
    keyctl_row(NAMED(KEYCTL_DH_COMPUTE), value, out(by_result(3))),
    keyctl_row(NAMED(KEYCTL_CAPABILITIES), out(by_argument(2))),
    keyctl_row(NAMED(KEYCTL_PKEY_QUERY), value, value, text, out<keyctl_pkey_query>()),
    keyctl_row(NAMED(KEYCTL_PKEY_ENCRYPT), value, text, value, out(at_most(largest_key_result))),
    keyctl_row(NAMED(KEYCTL_PKEY_DECRYPT), value, text, value, out(at_most(largest_key_result))),
    keyctl_row(NAMED(KEYCTL_PKEY_SIGN), value, text, value, out(at_most(largest_key_result))),

    // The machine.
    {SYS_syslog, {value, out(by_result(2))}, blocks},
    {SYS_acct, {path}},
    {SYS_vhangup},
    {SYS_swapon, {path}},
    {SYS_swapoff, {path}},
    {SYS_reboot},
    {SYS_kexec_load},
    {SYS_kexec_file_load, {fd, fd}},
    {SYS_init_module, {in(by_argument(1)), value, text}},
    {SYS_finit_module, {fd, text}},
    {SYS_delete_module, {text}},
    {SYS_bpf, {}, declined(ENOSYS)},  // its maps are memory that the kernel shares
    // They let instructions read ports, which no event would hold.
    {SYS_iopl, {}, declined(EPERM)},
    {SYS_ioperm, {}, declined(EPERM)},

    // Dropped, or never there on x86-64.
    {SYS_uselib, {path}, declined(ENOSYS)},
    {SYS__sysctl, {}, declined(ENOSYS)},
    {SYS_lookup_dcookie, {}, declined(ENOSYS)},
    {SYS_afs_syscall},
    {SYS_create_module},
    {SYS_epoll_ctl_old},
    {SYS_epoll_wait_old},
    {SYS_get_kernel_syms},
    {SYS_get_thread_area},
    {SYS_getpmsg},
    {SYS_nfsservctl},
    {SYS_putpmsg},
    {SYS_query_module},
    {SYS_security},
    {SYS_set_thread_area},
    {SYS_tuxcall},
    {SYS_vserver},
};
// clang-format on

}  // namespace

std::span<const Syscall> administration() { return administration_rows; }

}  // namespace tally::replay::rows
