title: Security log cleared
name: windows-log-cleared
level: critical
tags: [attack.t1070.001]
logsource: {product: windows, service: security}
detection:
  selection: {EventID: 1102}
  condition: selection
molehunt:
  reason: cleared the Security log
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Audit policy reduced
name: windows-audit-policy-reduced
level: high
tags: [attack.t1562.002]
logsource: {product: windows, service: security}
detection:
  selection:
    EventID: 4719
    AuditPolicyChanges|contains: ['%%8448', '%%8450', removed]
  condition: selection
molehunt:
  reason: removed auditing from a machine's policy
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Member added to a group that controls the domain
name: windows-domain-administrator-added
level: critical
tags: [attack.t1098.007]
logsource: {product: windows, service: security}
detection:
  selection:
    EventID: [4728, 4756]
    TargetSid|endswith: ['-512', '-518', '-519']
  condition: selection
molehunt:
  reason: added {grantee} to {role}
  fields:
    grantee: [MemberName, MemberSid]
    role: TargetUserName
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Member added to an administrators or operators group
name: windows-administrator-added
level: high
tags: [attack.t1098.007]
logsource: {product: windows, service: security}
detection:
  selection:
    EventID: 4732
    TargetSid: [S-1-5-32-544, S-1-5-32-548, S-1-5-32-549, S-1-5-32-551]
  condition: selection
molehunt:
  reason: added {grantee} to {role}
  fields:
    grantee: [MemberName, MemberSid]
    role: TargetUserName
  observables: {grantee: user}
  administrative: true
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: SID history, a domain trust or the restore-mode password set
name: windows-domain-backdoor
level: high
tags: [attack.t1098]
logsource: {product: windows, service: security}
detection:
  selection:
    EventID: [4765, 4706, 4794]
  condition: selection
molehunt:
  reason: set SID history, a domain trust or the restore-mode password (event {operation})
  fields: {operation: EventID}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: One record of "Accounts removed in bulk"
name: windows-accounts-deleted-record
level: informational
logsource: {product: windows, service: security}
detection:
  selection:
    EventID: [4725, 4726]
  condition: selection
---
title: Accounts removed in bulk
name: windows-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [windows-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: TargetUserName}
molehunt:
  reason: removed or disabled {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: windows-accounts-created-record
level: informational
logsource: {product: windows, service: security}
detection:
  selection: {EventID: 4720}
  condition: selection
---
title: Accounts created in bulk
name: windows-accounts-created
level: high
tags: [attack.t1136.002]
correlation:
  type: value_count
  rules: [windows-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: TargetUserName}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
