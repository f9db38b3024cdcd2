windows-log-cleared:
  matching: {EventID: 1102}
  non_matching: {EventID: 1100}
windows-audit-policy-reduced:
  matching: {EventID: 4719, AuditPolicyChanges: '%%8448'}
  non_matching: {EventID: 4719, AuditPolicyChanges: '%%8449'}
windows-domain-administrator-added:
  matching: {EventID: 4728, TargetSid: S-1-5-21-1-2-3-512}
  non_matching: {EventID: 4728, TargetSid: S-1-5-21-1-2-3-513}
windows-administrator-added:
  matching: {EventID: 4732, TargetSid: S-1-5-32-544}
  non_matching: {EventID: 4732, TargetSid: S-1-5-32-545}
windows-domain-backdoor:
  matching: {EventID: 4794}
  non_matching: {EventID: 4723}
windows-accounts-deleted:
  matching: {EventID: 4726, TargetUserName: 'u{index}'}
  non_matching: {EventID: 4722, TargetUserName: 'u{index}'}
  count: 10
windows-accounts-created:
  matching: {EventID: 4720, TargetUserName: 'u{index}'}
  non_matching: {EventID: 4738, TargetUserName: 'u{index}'}
  count: 10
