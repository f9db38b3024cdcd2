title: Audit log disabled
name: m365-audit-disabled
level: critical
tags: [attack.t1562.008]
logsource: {product: m365, service: exchange}
detection:
  cmdlet: {Operation: Set-AdminAuditLogConfig}
  setting:
    - {Parameters.UnifiedAuditLogIngestionEnabled: 'False'}
    - {Parameters.AdminAuditLogEnabled: 'False'}
  organisation:
    Operation: Set-OrganizationConfig
    Parameters.AuditDisabled: 'True'
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: ((cmdlet and setting) or organisation) and not failed
molehunt:
  reason: disabled auditing for the whole tenant with {operation}
  fields: {operation: Operation}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Mailbox auditing bypassed
name: m365-mailbox-audit-bypassed
level: critical
tags: [attack.t1562.008]
logsource: {product: m365, service: exchange}
detection:
  bypass:
    Operation: Set-MailboxAuditBypassAssociation
    Parameters.AuditBypassEnabled: 'True'
  mailbox: {Operation: Set-Mailbox}
  setting:
    - {Parameters.AuditEnabled: 'False'}
    - {Parameters.AuditLogAgeLimit|re: '^(0+|(0+\.)?00:00:00)$'}
    - {Parameters.AuditOwner: None}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (bypass or (mailbox and setting)) and not failed
molehunt:
  reason: switched off mailbox auditing for {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: DLP, retention, hold or alert policy removed
name: m365-compliance-policy-removed
level: high
tags: [attack.t1562.001]
logsource: {product: m365, service: securitycompliancecenter}
detection:
  selection:
    Operation: [Remove-DlpCompliancePolicy, Remove-DlpComplianceRule, Remove-DlpPolicy, Remove-RetentionCompliancePolicy,
      Remove-RetentionComplianceRule, Remove-AppRetentionCompliancePolicy, Remove-RetentionPolicy,
      Remove-ComplianceTag, Remove-CaseHoldPolicy, Remove-CaseHoldRule, Remove-UnifiedAuditLogRetentionPolicy,
      Remove-LabelPolicy, Remove-ProtectionAlert, HoldRemoved]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: 'removed a compliance policy with {operation}: {item}'
  fields:
    operation: Operation
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: DLP, retention, hold or alert policy disabled
name: m365-compliance-policy-disabled
level: high
tags: [attack.t1562.001]
logsource: {product: m365, service: securitycompliancecenter}
detection:
  selection:
    Operation: [Set-DlpCompliancePolicy, Set-DlpComplianceRule, Set-DlpPolicy, Set-RetentionCompliancePolicy,
      Set-RetentionComplianceRule, Set-AppRetentionCompliancePolicy, Set-CaseHoldPolicy, Set-CaseHoldRule,
      Set-ProtectionAlert]
    Parameters|re: (?i)\b(Enabled\W+(Value\W+)?false|Disabled\W+(Value\W+)?true|(Mode|State)\W+(Value\W+)?(Disable|Test))
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: 'disabled a compliance policy with {operation}: {item}'
  fields:
    operation: Operation
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Mailbox hold or item recovery removed
name: m365-mailbox-hold-removed
level: high
tags: [attack.t1070.008]
logsource: {product: m365, service: exchange}
detection:
  cmdlet: {Operation: Set-Mailbox}
  setting:
    - {Parameters.LitigationHoldEnabled: 'False'}
    - {Parameters.SingleItemRecoveryEnabled: 'False'}
    - {Parameters.RetainDeletedItemsFor|re: '^(0+|(0+\.)?00:00:00)$'}
    - {Parameters.RemoveDelayHoldApplied|exists: true}
    - {Parameters.ExcludeFromAllOrgHolds|exists: true}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and setting and not failed
molehunt:
  reason: removed the hold or item recovery of the mailbox {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Mail protection removed
name: m365-mail-protection-removed
level: high
tags: [attack.t1562.001]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [Remove-AntiPhishPolicy, Remove-AntiPhishRule, Disable-AntiPhishRule, Remove-MalwareFilterPolicy,
      Remove-MalwareFilterRule, Disable-MalwareFilterRule, Remove-SafeLinksPolicy, Remove-SafeLinksRule,
      Disable-SafeLinksRule, Remove-SafeAttachmentPolicy, Remove-SafeAttachmentRule, Disable-SafeAttachmentRule,
      Remove-HostedContentFilterPolicy, Remove-HostedContentFilterRule, Disable-HostedContentFilterRule]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: 'removed mail protection with {operation}: {item}'
  fields:
    operation: Operation
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Mail protocol without MFA enabled
name: m365-legacy-protocol-enabled
level: high
tags: [attack.t1556.006]
logsource: {product: m365, service: exchange}
detection:
  cmdlet: {Operation: Set-CASMailbox}
  protocol:
    - {Parameters.PopEnabled: 'True'}
    - {Parameters.ImapEnabled: 'True'}
    - {Parameters.SmtpClientAuthenticationDisabled: 'False'}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and protocol and not failed
molehunt:
  reason: enabled POP, IMAP or SMTP authentication for the mailbox {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Anonymous sharing enabled
name: m365-sharing-policy-opened
level: high
tags: [attack.t1562.001]
logsource: {product: m365, service: sharepoint}
detection:
  selection:
    Operation: SharingPolicyChanged
    ModifiedProperties.NewValue: [ExternalUserAndGuestSharing, ExtranetWithShareByLink]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: allowed links that anyone can open on {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Exchange or eDiscovery role granted
name: m365-exchange-role-granted
level: high
tags: [attack.t1098.003]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [Add-RoleGroupMember, Update-RoleGroupMember, New-RoleGroup, New-ManagementRoleAssignment,
      Add-eDiscoveryCaseAdmin, CaseAdminAdded]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields:
    role: [Parameters.Role, Parameters.Roles, Parameters.Identity, Operation]
    grantee: [Parameters.Member, Parameters.Members, Parameters.User, Parameters.SecurityGroup, Parameters.App,
      ObjectId]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Automatic forwarding to outsiders allowed
name: m365-forwarding-allowed
level: high
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  policy:
    Operation: [New-HostedOutboundSpamFilterPolicy, Set-HostedOutboundSpamFilterPolicy]
    Parameters.AutoForwardingMode: 'On'
  domain: {Operation: Set-RemoteDomain, Parameters.AutoForwardEnabled: 'True'}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (policy or domain) and not failed
molehunt:
  reason: allowed automatic forwarding to outsiders with {operation}
  fields: {operation: Operation}
  next_step: Confirm that the change was approved, and list the mailboxes that forward.
---
title: Mail connector created
name: m365-connector-created
level: high
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [New-InboundConnector, New-OutboundConnector]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: created the mail connector {item}
  fields:
    item: [Parameters.Name, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the organisation controls the servers at the other end.
